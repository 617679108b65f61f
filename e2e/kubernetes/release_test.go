//go:build kubernetes

package kubernetes_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

const system = "kuma-system"

func chart() string { return filepath.Join(bed.Root, "deploy/helm/kds") }

// release is the chart in a cluster.
type release struct {
	*cluster
	webhookPort int
	// account is a kubeconfig with no more than the chart's RBAC.
	account string
}

func (c *cluster) install(values ...string) *release {
	GinkgoHelper()
	r := &release{cluster: c, webhookPort: bed.Port()}
	c.addNamespace(system)
	done := bed.Run("", tools.helm, "install", "kds", chart(), "--kubeconfig", r.admin, "-n", system,
		"--set", strings.Join(append(values, "image=example.com/kds:test", fmt.Sprint("ports.webhook=", r.webhookPort)), ","))
	Expect(done.OK()+done.Stderr).NotTo(MatchRegexp("(?i)warn"), "such as that a Pod would not meet its namespace's standard")
	// With no network of Pods, this is how the API server finds the Service's port on loopback.
	c.kubectl("patch", "service/kds", "-n", system, "--type=merge", "-p", `{"spec": {"type": "ExternalName", "externalName": "localhost"}}`).OK()
	r.account = c.kubeconfig(c.kubectl("create", "token", "kds", "-n", system).OK())
	return r
}

type container struct {
	Name          string
	Command, Args []string
	Env           []struct{ Name, Value string }
	StartupProbe  struct {
		HTTPGet struct {
			Path string
			Port json.RawMessage
		}
	}
}

type podSpec struct {
	ServiceAccountName         string
	Containers, InitContainers []container
}

// start runs the StatefulSet's own command line, on loopback. It returns once the API server trusts the webhook.
func (r *release) start(zone string, flags ...string) *testbed.ControlPlane {
	GinkgoHelper()
	own := decode[podSpec](r.field(system, "statefulset/kds", "{.spec.template.spec}")()).Containers[0]
	address := testbed.Loopback(bed.Port())
	command := slices.Concat(own.Command, own.Args, []string{"--advertise-host=127.0.0.1", "--kubeconfig", r.account, "--webhook-addr", testbed.Loopback(r.webhookPort)})
	if zone != "" {
		command = append(command, "--proxy-xds-server", address)
	}
	process := bed.Launch(zone, address, append(command, flags...))
	Eventually(func() testbed.Result {
		return r.feed("---\n"+custom("MeshTimeout", system+"/probe", "{to: [{targetRef: {kind: Nonsense}}]}"), "create", "--dry-run=server", "-f", "-")
	}).Should(testbed.Exit(1, "denied the request"))
	return process
}

// pod is one that runs as a local process.
type pod struct {
	*testbed.Process
	cluster             *cluster
	namespace, name, ip string
}

// runPod does the kubelet's work for the proxy's container of a Pod that has been created. The Pod is not ready yet.
func (c *cluster) runPod(namespace, name string) *pod {
	GinkgoHelper()
	p := c.startPod(namespace, name)
	probe := p.proxyContainer().StartupProbe.HTTPGet
	Eventually(testbed.Fetch).WithArguments(fmt.Sprintf("http://%s:%s%s", p.ip, probe.Port, probe.Path)).Should(BeEmpty())
	return p
}

// startPod is runPod that does not wait for the proxy.
func (c *cluster) startPod(namespace, name string) *pod {
	GinkgoHelper()
	c.podsSoFar++
	p := &pod{cluster: c, namespace: namespace, name: name, ip: fmt.Sprint("127.0.1.", c.podsSoFar)}
	p.setStatus(fmt.Sprintf(`"phase": "Running", "podIP": %q, "podIPs": [{"ip": %[1]q}]`, p.ip))
	p.Process = p.startProxy(p.token("--audience=kds"))
	return p
}

func (p *pod) spec() podSpec {
	return decode[podSpec](p.cluster.field(p.namespace, "pod/"+p.name, "{.spec}")())
}

func (p *pod) proxyContainer() container {
	GinkgoHelper()
	spec := p.spec()
	first := slices.Concat(spec.InitContainers, spec.Containers)[0]
	Expect(first.Name).To(Equal("kds-proxy"))
	return first
}

func (p *pod) token(flags ...string) string {
	GinkgoHelper()
	return p.cluster.kubectl(append([]string{"create", "token", p.spec().ServiceAccountName, "-n", p.namespace, "--bound-object-kind=Pod", "--bound-object-name", p.name}, flags...)...).OK()
}

func (p *pod) startProxy(token string, flags ...string) *testbed.Process {
	GinkgoHelper()
	own := p.proxyContainer()
	expand := strings.NewReplacer("$(POD_NAME)", p.name, "$(POD_NAMESPACE)", p.namespace, "$(POD_IP)", p.ip, "/var/run/secrets/kds/token", testbed.File("token", token))
	var command, environment []string
	for _, word := range slices.Concat(own.Command, own.Args, flags) {
		command = append(command, expand.Replace(word))
	}
	for _, variable := range own.Env {
		environment = append(environment, variable.Name+"="+variable.Value)
	}
	return bed.Start(command[0], environment, command[1:]...)
}

func (p *pod) setStatus(fields string) {
	GinkgoHelper()
	p.cluster.kubectl("patch", "pod/"+p.name, "-n", p.namespace, "--subresource=status", "--type=merge", "-p", `{"status": {`+fields+`}}`).OK()
}

func (p *pod) setReady(status string) *pod {
	GinkgoHelper()
	p.setStatus(`"conditions": [{"type": "Ready", "status": "` + status + `"}]`)
	return p
}

// ownPorts are annotations that the Pods need here, where all share one loopback address.
func ownPorts() string {
	return fmt.Sprintf(`kuma.io/envoy-admin-port: "%d", kds/ready-port: "%d"`, bed.Port(), bed.Port())
}

const restricted = `securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}`

// podOf has an application that answers with the Pod's name. With a node, its deletion is graceful.
func podOf(namespace, name, app string, annotations ...string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {namespace: %s, name: %s, labels: {app: %s}, annotations: {kds/app-address: 127.0.0.1, %s}},
  spec: {nodeName: node, initContainers: [{name: prepare, image: app, %[5]s}], containers: [{name: app, image: app, ports: [{name: http, containerPort: %d}], %[5]s}]}}`,
		namespace, name, app, strings.Join(append(annotations, ownPorts()), ", "), restricted, testbed.StartBackend(name).Port)
}

func serviceOf(namespace, app string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: %s}, spec: {selector: {app: %[2]s}, ports: [{port: 80, targetPort: http, appProtocol: http}]}}`, namespace, app)
}

// podOfDeployment is what the ReplicaSet of a Deployment of the chart's would ask for.
func (r *release) podOfDeployment(name string) string {
	template := func(path string) string { return r.field(system, "deployment/"+name, "{.spec.template."+path+"}")() }
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {namespace: %s, name: %s, labels: %s, annotations: {%s}}, spec: %s}`,
		system, name, template("metadata.labels"), ownPorts(), template("spec"))
}

func (r *release) runDeployment(name string) *pod {
	GinkgoHelper()
	r.apply(r.podOfDeployment(name)).OK()
	return r.runPod(system, name).setReady("True")
}

// answerOf gives, for Eventually, the name of the backend that answers, or else what went wrong.
func answerOf(port int) func() string {
	return func() string {
		switch answer, err := testbed.Call(port, "GET /"); {
		case err != nil:
			return err.Error()
		case answer.Status != 200:
			return fmt.Sprint(answer.Status)
		default:
			return answer.Backend
		}
	}
}

// stampOf gives the header that stamping adds to a request.
func stampOf(port int) func() string {
	return func() string {
		answer, _ := testbed.Call(port, "GET /") // a failure has no header
		return answer.Header.Get("x-stamp")
	}
}

func stamping(target, value string) string {
	return fmt.Sprintf(`{to: [{targetRef: %s, rules: [{matches: [{path: {type: PathPrefix, value: /}}],
  default: {filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: x-stamp, value: %s}]}}]}}]}]}`, target, value)
}

// rejectedPatch is valid, but Envoy refuses it. BrokenForSome is the same for the Pods of one app.
const (
	brokenCluster = `default: {appendModifications: [{cluster: {operation: Add, value: "{name: broken, type: EDS, connect_timeout: 1s}"}}]}`
	rejectedPatch = `{` + brokenCluster + `}`
	brokenForSome = `{targetRef: {kind: Dataplane, labels: {app: late}}, ` + brokenCluster + `}`
)
