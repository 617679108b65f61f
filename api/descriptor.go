package api

// Flow is the set of directions in which a type syncs.
type Flow uint8

// The directions of sync.
const (
	// FlowDown: written on the global, sent to the zones.
	FlowDown Flow = 1 << iota
	// FlowUp: written in a zone, sent to the global.
	FlowUp
	// FlowAcross: passed on by the global to the other zones.
	FlowAcross
)

// Has reports whether f holds any of the given directions.
func (f Flow) Has(directions Flow) bool { return f&directions != 0 }

// Descriptor says all that differs between types, apart from what they do to a proxy.
type Descriptor struct {
	Type Type
	// Plural is the type's segment in REST paths; PluralAlias is a second spelling.
	// A type without a Plural has no path.
	Plural, PluralAlias string
	ShortName           string
	MeshScoped          bool
	// Namespaced types are named <name>.<namespace> when read from a Kubernetes manifest.
	Namespaced bool
	Flow       Flow
	// KeepsName is set for types that sync without a hash suffix.
	KeepsName bool
	// Insight types are status: processes write them, users cannot, and they make no revision.
	Insight bool
	// Sensitive types never show their spec in a log, an error or a table.
	Sensitive bool
	// Effect says what kds zones do with the type or, if it is inert, what follows from that.
	Effect string
	// Inert is set for a type that kds zones store but do not act on. It is the
	// severity with which validation says so.
	Inert   Severity
	NewSpec func() Spec
	// NewStatus is nil for a type without a status.
	NewStatus func() Spec

	// check holds the rules that the struct tags of the spec cannot state.
	check func(root field, r *Resource)
}

func (d *Descriptor) applied(effect string) *Descriptor {
	d.Effect = effect
	return d
}

func (d *Descriptor) unenforced(consequence string) *Descriptor {
	d.Inert, d.Effect = Unenforced, consequence
	return d
}

// IsPolicy reports whether the type selects proxies with a targetRef.
func (d *Descriptor) IsPolicy() bool {
	_, ok := d.NewSpec().(Policy)
	return ok
}

// IsProtobuf reports whether the spec travels as protobuf. In the Universal
// form its fields then stand at the top level, not under "spec".
func (d *Descriptor) IsProtobuf() bool { return isProtobuf(d.NewSpec()) }

// WrittenOn reports whether resources of the type may originate in that kind of process.
func (d *Descriptor) WrittenOn(origin Origin) bool {
	if origin == OriginZone {
		return d.Flow.Has(FlowUp)
	}
	return d.Flow.Has(FlowDown) || d.Flow == 0
}
