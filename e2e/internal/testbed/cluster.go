package testbed

import "fmt"

// AbsentCluster returns the flags of a process whose Kubernetes API server is down.
func (t *Testbed) AbsentCluster() []string {
	kubeconfig := File("kubeconfig", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "absent",
		"contexts": [{"name": "absent", "context": {"cluster": "absent"}}], "clusters": [{"name": "absent", "cluster": {"server": "http://%s"}}]}`, Loopback(t.Port())))
	return []string{"--kubernetes", "--kubeconfig=" + kubeconfig, "--webhook-addr=" + Loopback(t.Port())}
}
