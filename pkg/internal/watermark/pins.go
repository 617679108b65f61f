package watermark

import (
	"fmt"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/pin"
	"github.com/kds-mesh/kds/store"
)

// pinsOn returns those of a zone's pins that keep some of the subject from it.
func (s *subject) pinsOn(pins []rest.Pin) []rest.Pin {
	return slices.DeleteFunc(slices.Clone(pins), func(p rest.Pin) bool { return !s.isEverything && !s.causes[p.Resource] })
}

func describePins(pins []rest.Pin) string {
	if len(pins) > 1 {
		return fmt.Sprintf("%s; and %d more", pins[0], len(pins)-1)
	}
	return pins[0].String()
}

// addPins keeps the reason of a zone that is in a worse state.
func (v *verdict) addPins(pins []rest.Pin) {
	if len(pins) == 0 {
		return
	}
	if v.Pins, v.State = pins, worse(v.State, rest.Pinned); v.State == rest.Pinned || v.Reason == "" {
		v.Reason = describePins(pins)
	}
}

// noteRelease takes back all that was said before a pin was released: a version that
// arrived long ago is only now on its way to the proxies. Derived holds what follows from it.
func (t *tracker) noteRelease(state store.Reader, derived api.Revision) {
	released := pin.LastRelease(state)
	if last := len(t.arrived) - 1; released != t.released && last >= 0 {
		t.arrived[last].own = max(t.arrived[last].own, derived)
		t.arrived, t.open = t.arrived[last:], 1
	}
	t.released = released
}
