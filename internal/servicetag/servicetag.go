// Package servicetag reads Kuma's service tag for a Kubernetes Service: <name>_<namespace>_svc[_<port>].
package servicetag

import (
	"strconv"
	"strings"
)

// Service is what a tag names. Port is 0 if it names none.
type Service struct {
	Name, Namespace string
	Port            uint32
}

// Parse reports whether a text has that form.
func Parse(text string) (Service, bool) {
	parts := strings.Split(text, "_")
	if len(parts) < 3 || len(parts) > 4 || parts[2] != "svc" {
		return Service{}, false
	}
	if len(parts) == 3 {
		return Service{Name: parts[0], Namespace: parts[1]}, true
	}
	port, err := strconv.ParseUint(parts[3], 10, 16)
	return Service{parts[0], parts[1], uint32(port)}, err == nil
}
