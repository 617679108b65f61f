package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kds-mesh/kds/api"
)

const (
	proxyContainer = "kds-proxy"
	tokenVolume    = "kds-token"
	scratchVolume  = "kds-scratch"
	tokenFolder    = "/var/run/secrets/kds"
	// tokenSeconds is as long as the kubelet leaves a token alone. Each expiry costs the proxy a new stream.
	tokenSeconds = 24 * 60 * 60
	// proxyUser is nonroot of the distroless images.
	proxyUser = 65532
)

// inject gives a new Pod its proxy.
func (c *Cluster) inject(ctx context.Context, request admission.Request) admission.Response {
	original, namespace := &corev1.Pod{}, &corev1.Namespace{}
	if err := json.Unmarshal(request.Object.Raw, original); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if original.Labels[injectionLabel] == "disabled" {
		return admission.Allowed("")
	}
	if err := c.client.Get(ctx, client.ObjectKey{Name: request.Namespace}, namespace); err != nil {
		return admission.Errored(http.StatusServiceUnavailable, err)
	}
	original.Namespace = request.Namespace
	pod := original.DeepCopy()
	warnings, err := c.addProxy(pod, namespace)
	if err != nil {
		return admission.Denied(err.Error())
	}
	// The patch is between two encodings of ours, so it leaves alone the fields of a newer Kubernetes.
	before, beforeErr := json.Marshal(original)
	after, afterErr := json.Marshal(pod)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	patch, err := jsonpatch.CreatePatch(before, after)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.Patched("", asInsertion(patch, original, pod)...).WithWarnings(warnings...)
}

// asInsertion replaces what a diff makes of a new first init container, which is an edit of each of the others.
func asInsertion(patch []jsonpatch.Operation, before, after *corev1.Pod) []jsonpatch.Operation {
	const list = "/spec/initContainers/"
	if len(before.Spec.InitContainers) == 0 || len(before.Spec.InitContainers) == len(after.Spec.InitContainers) {
		return patch
	}
	patch = slices.DeleteFunc(patch, func(o jsonpatch.Operation) bool { return strings.HasPrefix(o.Path, list) })
	return append(patch, jsonpatch.NewOperation("add", list+"0", after.Spec.InitContainers[0]))
}

func (c *Cluster) addProxy(pod *corev1.Pod, namespace *corev1.Namespace) (warnings []string, err error) {
	if pod.Labels == nil {
		pod.Labels = map[string]string{}
	}
	sidecar, _ := api.ProxyKindOf(api.DataplaneType)
	pod.Labels[proxyLabel] = cmp.Or(pod.Labels[proxyLabel], sidecar.Word)
	settings, err := c.settingsOf(pod)
	switch {
	case proxyTypeOf(pod) == "":
		return nil, fmt.Errorf("metadata.labels.%s: must be dataplane, ingress or egress", proxyLabel)
	case pod.Spec.HostNetwork:
		return nil, errors.New("spec.hostNetwork: the proxy's ports would be open to the whole node; add the label " + injectionLabel + ": disabled")
	}
	if err := errors.Join(err, c.mayJoin(pod, namespace)); err != nil {
		return nil, err
	}
	isOurs := func(container corev1.Container) bool { return container.Name == proxyContainer }
	if proxyTypeOf(pod) == api.DataplaneType {
		pod.Labels[api.MeshLabel] = meshOf(pod, namespace)
		if !slices.ContainsFunc(pod.Spec.InitContainers, isOurs) {
			pod.Spec.InitContainers = slices.Insert(pod.Spec.InitContainers, 0, corev1.Container{Name: proxyContainer})
		}
		// An init container that keeps running starts before the application, and stops after it.
		container := &pod.Spec.InitContainers[slices.IndexFunc(pod.Spec.InitContainers, isOurs)]
		container.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		c.complete(container, pod, settings)
	} else if i := slices.IndexFunc(pod.Spec.Containers, isOurs); i >= 0 {
		c.complete(&pod.Spec.Containers[i], pod, settings)
	} else {
		return nil, errors.New("spec.containers: an ingress or egress needs one named " + proxyContainer)
	}
	addVolumes(pod)
	return settings.warnings, nil
}

// complete keeps the image and the resources of a container that the Pod has brought.
func (c *Cluster) complete(container *corev1.Container, pod *corev1.Pod, settings podSettings) {
	// With a space the chart keeps Pods from being made without this webhook.
	container.Image = cmp.Or(strings.TrimSpace(container.Image), c.Kubernetes.ProxyImage)
	container.Command = []string{"kdsctl", "proxy", "pod", "$(POD_NAME).$(POD_NAMESPACE)"}
	container.Args = []string{
		"--type=" + pod.Labels[proxyLabel], "--mesh=" + meshOf(pod), "--xds-server=" + c.Kubernetes.ProxyXDSAddress, "--proxy-token-file=" + tokenFolder + "/token",
		"--admin-address=" + settings.adminAddress, fmt.Sprint("--admin-port=", settings.adminPort), "--ready-address=$(POD_IP)", fmt.Sprint("--ready-port=", settings.readyPort),
	}
	field := func(name, path string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
	}
	variables := []corev1.EnvVar{field("POD_NAME", "metadata.name"), field("POD_NAMESPACE", "metadata.namespace"), field("POD_IP", "status.podIP")}
	if c.Insecure {
		container.Args = append(container.Args, "--insecure")
	} else {
		variables = append(variables, corev1.EnvVar{Name: "KDS_ZONE_CA", Value: string(c.Authority.PEM())})
	}
	container.Env = replacing(container.Env, variables, func(v corev1.EnvVar) string { return v.Name })
	container.VolumeMounts = replacing(container.VolumeMounts,
		[]corev1.VolumeMount{{Name: tokenVolume, MountPath: tokenFolder, ReadOnly: true}, {Name: scratchVolume, MountPath: "/tmp"}},
		func(m corev1.VolumeMount) string { return m.Name })
	ready := corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromInt32(int32(settings.readyPort))}}
	container.StartupProbe = &corev1.Probe{ProbeHandler: ready, PeriodSeconds: 1, FailureThreshold: 300}
	container.ReadinessProbe = &corev1.Probe{ProbeHandler: ready, PeriodSeconds: 5, TimeoutSeconds: 3}
	container.SecurityContext = &corev1.SecurityContext{
		RunAsNonRoot: new(true), RunAsUser: new(int64(proxyUser)), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
		Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}, SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	if len(container.Resources.Requests)+len(container.Resources.Limits) == 0 {
		container.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("96Mi")}
	}
}

func addVolumes(pod *corev1.Pod) {
	token := &corev1.ServiceAccountTokenProjection{Audience: tokenAudience, ExpirationSeconds: new(int64(tokenSeconds)), Path: "token"}
	pod.Spec.Volumes = replacing(pod.Spec.Volumes, []corev1.Volume{
		{Name: tokenVolume, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{{ServiceAccountToken: token}}}}},
		{Name: scratchVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}},
	}, func(v corev1.Volume) string { return v.Name })
}

// replacing adds to a list, in the place of what has the same name: the Pod may be a copy of one that has its proxy.
func replacing[T any](list, added []T, nameOf func(T) string) []T {
	for _, item := range added {
		if i := slices.IndexFunc(list, func(other T) bool { return nameOf(other) == nameOf(item) }); i >= 0 {
			list[i] = item
		} else {
			list = append(list, item)
		}
	}
	return list
}
