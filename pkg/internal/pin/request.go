package pin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/internal/history"
	"github.com/kds-mesh/kds/pkg/internal/writes"
	"github.com/kds-mesh/kds/reconcile"
	"github.com/kds-mesh/kds/store"
)

var (
	errRehearsed = errors.New("only a rehearsal")
	errNotPinned = errors.New("it is not pinned; `kdsctl pin list` shows what is")
)

// Request makes or releases pins in one transaction. A refusal is a [*writes.RefusedError].
type Request struct {
	// Writer is the zone's.
	Writer *writes.Writer
	// Options give the note, and whether an override may have unenforced settings.
	Options writes.Options
	// IsDry drops the transaction.
	IsDry bool
}

// Outcome is what a Request did.
type Outcome struct {
	Revision api.Revision
	Results  []writes.Result
	// Edits are those of what the zone serves.
	Edits []history.Edit
}

// Previous pins a resource to the version that the global's last write or deletion replaced.
func (q Request) Previous(ctx context.Context, named api.Key) (Outcome, error) {
	return q.run(ctx, "pin to the previous version", []api.Key{named}, func(tx store.Tx, _ int) (writes.Result, error) {
		p, err := q.target(tx, named)
		if err != nil {
			return writes.Result{}, err
		}
		version := previous(tx, cmp.Or(p.Latest, p.Key))
		if version == nil {
			return writes.Result{}, errors.New("this zone has kept no earlier version of it; `kdsctl pin absent` takes away one that the global has just created")
		}
		return writes.Result{Key: p.Key, Outcome: "pinned"}, q.pin(tx, p, rest.PinPrevious, version)
	})
}

// Absent takes a resource out of the zone.
func (q Request) Absent(ctx context.Context, named api.Key) (Outcome, error) {
	return q.run(ctx, "pin as absent", []api.Key{named}, func(tx store.Tx, _ int) (writes.Result, error) {
		p, err := q.target(tx, named)
		if err != nil {
			return writes.Result{}, err
		}
		return writes.Result{Key: p.Key, Outcome: "removed"}, q.pin(tx, p, rest.PinAbsent, nil)
	})
}

// Override serves resources that have passed Descriptor.Validate in the place of the synced ones of their names.
func (q Request) Override(ctx context.Context, resources []*api.Resource) (Outcome, error) {
	keys := make([]api.Key, len(resources))
	for i, r := range resources {
		keys[i] = r.Key
	}
	return q.run(ctx, "pin to an override", keys, func(tx store.Tx, i int) (writes.Result, error) {
		p, err := q.target(tx, keys[i])
		if err != nil {
			return writes.Result{}, err
		}
		if p.Revision == tx.Revision() {
			return writes.Result{}, errors.New("the input has it twice, under two names")
		}
		version := p.asCopy(resources[i], cmp.Or(p.latest(tx), tx.Get(p.Key), previous(tx, p.Key)))
		if err := q.pin(tx, p, rest.PinOverride, version); err != nil {
			return writes.Result{}, err
		}
		warnings, err := q.Writer.Vet(tx, tx.Get(p.Key), q.Options)
		if refused, ok := errors.AsType[*writes.RefusedError](err); ok {
			for j := range refused.Findings {
				refused.Findings[j].Resource = keys[i]
			}
		}
		return writes.Result{Key: p.Key, Outcome: "overridden", Warnings: warnings}, err
	})
}

// Release ends a pin. What the global sent last takes effect, or its deletion does.
func (q Request) Release(ctx context.Context, named api.Key) (Outcome, error) {
	return q.run(ctx, "release the pin", []api.Key{named}, func(tx store.Tx, _ int) (writes.Result, error) {
		p, err := only(slices.DeleteFunc(load(tx), func(p *pin) bool { return !p.goesBy(named) }), errNotPinned)
		if err != nil {
			return writes.Result{}, err
		}
		latest := p.latest(tx)
		p.remove(tx)
		if served := tx.Get(p.Key); served != nil && served.Source.Peer != "" && p.Latest != p.Key {
			tx.Delete(p.Key)
		}
		if latest != nil {
			err = serve(tx, latest)
		}
		return writes.Result{Key: cmp.Or(p.Latest, p.Key), Outcome: "released"}, err
	})
}

// run takes a step for each key, and adds all to the history.
func (q Request) run(ctx context.Context, what string, keys []api.Key, step func(tx store.Tx, i int) (writes.Result, error)) (outcome Outcome, err error) {
	note := q.Options.Note
	note.Message = strings.TrimSuffix(what+": "+note.Message, ": ")
	outcome.Revision, err = q.Writer.Store.Update(ctx, func(tx store.Tx) error {
		recorder := history.NewRecorder(tx)
		outcome.Results = nil
		for i, key := range keys {
			result, err := step(recorder, i)
			if err != nil {
				return refusal(key, err)
			}
			outcome.Results = append(outcome.Results, result)
		}
		if outcome.Edits = editsOf(recorder); q.IsDry {
			return errRehearsed
		}
		return history.Add(tx, note, outcome.Edits)
	})
	if errors.Is(err, errRehearsed) {
		outcome.Revision = q.Writer.Store.Snapshot().Cursor().Revision
	} else if err != nil {
		return Outcome{}, err
	}
	return outcome, nil
}

// editsOf has an edit for a version that stays the same too, so that each pin has its entry in the history.
func editsOf(recorder *history.Recorder) []history.Edit {
	edits := recorder.Edits()
	for _, key := range recorder.Asked() {
		if r := recorder.Get(key); r != nil && !slices.ContainsFunc(edits, func(e history.Edit) bool { return e.Key == key }) {
			edits = append(edits, history.Edit{Key: key, Before: r, After: r})
		}
	}
	return edits
}

func refusal(key api.Key, err error) error {
	if _, isRefusal := errors.AsType[*writes.RefusedError](err); isRefusal {
		return err
	}
	cause := writes.Invalid
	if errors.Is(err, errUnknown) || errors.Is(err, errNotPinned) {
		cause = writes.NotFound
	}
	return &writes.RefusedError{Findings: []writes.Finding{{Resource: key, Problem: api.Problem{Reason: err.Error(), Severity: api.Invalid}, Cause: cause}}}
}

func (q Request) target(tx store.Tx, named api.Key) (*pin, error) {
	if q.Writer.Alone {
		return nil, errors.New("this zone runs alone, so nothing overwrites it: use `kdsctl apply`")
	}
	p, err := find(tx, named)
	if err == nil && p.Kind == "" && len(load(tx)) >= rest.MaxPins {
		return nil, fmt.Errorf("a zone holds at most %d pins; release some", rest.MaxPins)
	}
	return p, err
}

// pin serves a version, or none if that is nil.
func (q Request) pin(tx store.Tx, p *pin, kind rest.PinKind, version *api.Resource) error {
	latest := p.latest(tx)
	if version == nil {
		if served := tx.Get(p.Key); served != nil && served.Source.Peer != "" {
			tx.Delete(p.Key)
		}
	} else {
		if tx.Get(api.Key{Type: api.MeshType, Name: p.Key.Mesh}) == nil {
			return fmt.Errorf("this zone has no mesh %q", p.Key.Mesh)
		}
		version.Key, version.Source = p.Key, sourceOf(p.Key)
		if err := serve(tx, version); err != nil {
			return err
		}
	}
	p.Zone, p.Kind, p.Since, p.Revision = q.Writer.Zone, kind, time.Now().UTC(), tx.Revision()
	p.Author, p.Message = q.Options.Note.Author, q.Options.Note.Message
	return p.save(tx, latest)
}

func serve(tx store.Tx, version *api.Resource) error {
	stored := tx.Get(version.Key)
	if stored != nil && stored.Source.Peer == "" {
		return errors.New("a resource of this zone's own has taken its name; delete that first")
	}
	_, err := tx.Put(inPlaceOf(stored, version))
	return err
}

// sourceOf keeps a pinned version a copy, so that it ranks as the global's and is never sent back.
func sourceOf(key api.Key) api.Source {
	return api.Source{Peer: reconcile.GlobalPeer, Name: key.Name + "." + key.Mesh, Version: string(rest.Pinned)}
}

// asCopy gives a written resource the labels that say whose it is. Synced is some version of it, or nil.
func (p *pin) asCopy(written, synced *api.Resource) *api.Resource {
	r := written.Clone()
	for label, value := range map[string]string{
		api.OriginLabel: string(api.OriginGlobal), api.MeshLabel: p.Key.Mesh,
		api.DisplayNameLabel: p.Resource.Name, api.ZoneLabel: p.Resource.Zone, api.NamespaceLabel: p.Namespace,
	} {
		if r.Labels[label] = value; value == "" {
			delete(r.Labels, label)
		}
	}
	for _, label := range []string{api.PolicyRoleLabel, api.EnvLabel} {
		if synced != nil && synced.Labels[label] != "" && r.Labels[label] == "" {
			r.Labels[label] = synced.Labels[label]
		}
	}
	return r
}
