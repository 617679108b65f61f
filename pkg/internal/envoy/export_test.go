package envoy

import "github.com/kds-mesh/kds/pkg/internal/plain"

// WholeConfig is Config without the pieces that proxies share.
func (e *Encoder) WholeConfig(proxy *plain.Proxy) (*Config, error) { return e.wholeConfig(proxy) }

// Remembered counts the entries of the encoder's tables.
func (e *Encoder) Remembered() int { return len(e.shared.entries) + len(e.pieces.entries) }
