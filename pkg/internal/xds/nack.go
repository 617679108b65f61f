package xds

import (
	"fmt"

	"github.com/kds-mesh/kds/pkg/internal/masked"
)

// showable returns what may be logged of Envoy's text of a NACK, and shown to any reader. Envoy quotes what it rejects.
func showable(nack string) string {
	return fmt.Sprintf("%.*s", maxNackLength, masked.Keys([]byte(nack)))
}
