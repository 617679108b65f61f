package inspect

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/pkg/internal/policy"
	"github.com/kds-mesh/kds/store"
)

const mask = "***"

// Question is what a zone is asked, beside a proxy's name.
type Question struct {
	// About is zero, or the resource whose effect is wanted.
	About rest.Cause `json:"about,omitzero"`
}

// Evidence is what a zone has seen of a proxy.
type Evidence struct {
	Proxy rest.Proxy
	// RejectedType and Rejection are its outstanding NACK.
	RejectedType, Rejection string
	// Dump is its /config_dump with the endpoints, and Stats its /stats, unless Unread says why not.
	Dump, Stats []byte
	Unread      error
}

// Detail compares what a proxy should have, by its zone's own state, with what it has.
func Detail(state store.Snapshot, key api.Key, question Question, seen Evidence) rest.ProxyDetail {
	var active dump
	if seen.Unread == nil {
		active, seen.Unread = parseDump(seen.Dump)
	}
	detail, wanted := explain(state, key, question, active)
	if detail.Proxy = seen.Proxy; seen.Unread != nil {
		detail.Unread = seen.Unread.Error()
	}
	for t := range envoyproto.TypeCount {
		report := rest.TypeState{Type: t.String(), State: seen.Proxy.State}
		if wanted.config != nil {
			report.Resources = len(wanted.config[t])
			for name := range wanted.config[t] {
				if reference := (envoyproto.Reference{Type: t, Name: name}); active.lacks(reference, wanted.config[t][name]) {
					report.Missing = append(report.Missing, name)
				}
			}
			slices.Sort(report.Missing)
		}
		switch {
		case seen.RejectedType == t.String():
			report.State, report.Rejection = rest.Rejected, seen.Rejection
		case report.State == rest.Offline:
		case len(report.Missing) > 0:
			report.State = rest.Pending
		case active != nil && wanted.config != nil:
			report.State = rest.Synced
		case report.State != rest.Synced:
			report.State = rest.Unknown
		}
		detail.Types = append(detail.Types, report)
	}
	addStats(detail.Types, seen.Stats)
	return detail
}

// Estimate is Detail from the global's state alone, for a proxy whose zone cannot be asked.
func (s Source) Estimate(proxy rest.Cause, question Question) rest.ProxyDetail {
	detail, _ := explain(s.world(nil, map[*api.Resource]*api.Resource{}).of(proxy.Zone), proxy.Key, question, nil)
	return detail
}

func explain(state store.Snapshot, key api.Key, question Question, active dump) (rest.ProxyDetail, product) {
	shop := newWorkshop()
	shop.moveTo(state)
	wanted, provenance := shop.build(key), shop.index.Provenance(key)
	detail := rest.ProxyDetail{Policies: []rest.Cause{}, Settings: []rest.Setting{}}
	for _, r := range provenance.Policies {
		detail.Policies = append(detail.Policies, NameOf(r))
	}
	for _, s := range provenance.Settings {
		setting := rest.Setting{Scope: s.Scope, Field: s.Field, Claim: claimOf(s.Claim)}
		for _, weaker := range s.Overridden {
			setting.Overridden = append(setting.Overridden, claimOf(weaker))
		}
		detail.Settings = append(detail.Settings, setting)
	}
	if question.About.Name == "" {
		return detail, wanted
	}
	detail.Effect = &rest.Effect{}
	about := Find(state, question.About)
	if about == nil {
		return detail, wanted
	}
	detail.Effect.Held, detail.Effect.Digest = true, digestOf(about)
	others := contents(state)
	delete(others, about.Key)
	shop.moveTo(newView(state, others, false))
	for _, reference := range differences(wanted, shop.build(key)) {
		name, resource := reference.Type.String()+" "+reference.Name, wanted.config.Get(reference)
		if resource == nil {
			detail.Effect.Removed = append(detail.Effect.Removed, name)
			continue
		}
		if detail.Effect.Resources = append(detail.Effect.Resources, name); active.lacks(reference, resource) {
			detail.Effect.Missing = append(detail.Effect.Missing, name)
		}
	}
	return detail, wanted
}

func claimOf(c policy.Claim) rest.Claim {
	if c.Policy.HoldsSecret() {
		c.Value = mask
	}
	return rest.Claim{Value: c.Value, Policy: NameOf(c.Policy)}
}

// digestOf is empty where zones complete the spec, and where a digest would let a secret be guessed.
func digestOf(r *api.Resource) string {
	if _, isPolicy := r.Spec.(api.Policy); !isPolicy || r.HoldsSecret() {
		return ""
	}
	spec, _ := api.MarshalSpec(r.Spec) // it has been stored like this
	return fmt.Sprintf("%.8x", sha256.Sum256(spec))
}
