package mirror

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/kds-mesh/kds/pkg/internal/envoy"
)

// install writes a response, and notes what Envoy then rejects: of it, or of the files that it names.
func (e *exchange) install(ctx context.Context, r *response) error {
	r.replaced, r.written = map[string]*resource{}, time.Now()
	if !r.typ.IsWildcard() {
		maps.DeleteFunc(r.changed, func(name string, changed *resource) bool {
			ref := envoy.Reference{Type: r.typ, Name: name}
			return !e.subscribed[ref] || e.files.get(ref) != nil && e.files.get(ref).version == changed.version
		})
		if len(r.changed) == 0 {
			return nil
		}
	}
	if e.reader == nil {
		return e.write(r)
	}
	before, err := e.reader.stats(ctx)
	if err != nil {
		return err
	}
	e.reader.Log.forget()
	if err := e.write(r); err != nil {
		return err
	}
	after, err := e.reader.statsAfterReload(ctx)
	if err != nil {
		return errors.Join(err, e.restore(r, after))
	}
	if r.typ.IsWildcard() && !after.versions[e.files.versions[r.typ]] {
		r.nack = e.reader.Log.reason(ctx)
	}
	for t := range after.rejectedSince(before) {
		rejected := e.pending[t]
		if rejected == nil || rejected.replaced == nil {
			rejected = r
		}
		rejected.nack = e.reader.Log.reason(ctx)
		if err := e.restore(rejected, after); err != nil {
			return err
		}
	}
	return nil
}

func (e *exchange) write(r *response) error {
	held := e.files.resources[r.typ]
	if r.typ.IsWildcard() {
		maps.Copy(held, r.changed)
		for _, name := range r.removed {
			delete(held, name)
		}
		return e.files.writeAll(r.typ)
	}
	for name, changed := range r.changed {
		r.replaced[name] = held[name]
		if err := e.files.writeOne(envoy.Reference{Type: r.typ, Name: name}, changed); err != nil {
			return err
		}
	}
	return nil
}

// restore puts back the files of a response that Envoy has not taken, or the next
// cluster or listener to read one would start with nothing. The zone restores the wildcard types.
func (e *exchange) restore(r *response, now statistics) error {
	for name, earlier := range r.replaced {
		switch changed := r.changed[name]; {
		case now.versions[changed.version]:
		case earlier == nil:
			changed.version = "" // so that it is written, and judged, again
		default:
			if err := e.files.writeOne(envoy.Reference{Type: r.typ, Name: name}, earlier); err != nil {
				return err
			}
		}
	}
	return nil
}
