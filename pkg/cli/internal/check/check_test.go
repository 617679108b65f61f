package check_test

import (
	"context"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/pkg/cli/internal/check"
	"github.com/kds-mesh/kds/pkg/internal/fixture"
)

func TestCheck(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "check")
}

// scene is a global on which all is well, until a spec changes it. Each reading adds drift to the counters.
type scene struct {
	zone   rest.ZoneProgress
	detail rest.ProxyDetail
	drift  rest.TypeState
}

func (*scene) Process(context.Context) (rest.Process, error)   { return rest.Process{}, nil }
func (*scene) Link(context.Context, string) (rest.Link, error) { return rest.Link{}, nil }

func (*scene) Concerned(context.Context, api.Key) (rest.Concerned, error) {
	return rest.Concerned{Total: 1, Proxies: []rest.Cause{{Key: api.Key{Type: api.DataplaneType, Name: "web"}, Zone: "east"}}}, nil
}

func (s *scene) Progress(context.Context, rest.ProgressQuery) (rest.Progress, error) {
	return rest.Progress{Zones: []rest.ZoneProgress{s.zone}}, nil
}

func (s *scene) ProxyDetail(context.Context, rest.Cause, api.Key) (rest.ProxyDetail, error) {
	s.detail.Types = append(s.detail.Types, s.drift)
	return s.detail, nil
}

func (s *scene) lag() { s.detail.State, s.detail.Effect.Missing = rest.Pending, []string{"CDS a"} }

var _ = DescribeTable("Run", func(change func(*scene), broken check.Link, verdict check.Verdict, text string) {
	policy := fixture.Parse(`{type: MeshTimeout, name: t, spec: {rules: [{default: {connectionTimeout: 1s}}]}}`)[0]
	name := rest.Cause{Key: policy.Key}
	s := &scene{zone: rest.ZoneProgress{Zone: "east", State: rest.Synced}, detail: rest.ProxyDetail{
		Proxy: rest.Proxy{State: rest.Synced, Transport: "rest"}, Policies: []rest.Cause{name}, Settings: []rest.Setting{{Claim: rest.Claim{Policy: name}}},
		Types: []rest.TypeState{{Type: "CDS", Succeeded: 4, Version: "abc"}}, Effect: &rest.Effect{Held: true, Resources: []string{"CDS a"}},
	}}
	change(s)
	report, err := check.Run(context.Background(), s, check.Question{Resource: policy, Name: name, Type: api.NewTypes().Get(policy.Type)})
	Expect(report, err).To(And(HaveField("Broken", broken), HaveField("Verdict", verdict)))
	Expect(report.Steps[len(report.Steps)-1].Text).To(MatchRegexp(text))
},
	Entry("passes", func(*scene) {}, check.Link(""), check.InEffect, "dynamic part"),
	Entry("sees update_success stuck", (*scene).lag, check.Acked, check.NotArriving, "update_success stayed at 4.*CDS version abc"),
	Entry("sees update_success rising", func(s *scene) { s.lag(); s.drift.Succeeded = 1 }, check.Acked, check.NotArriving, "still taking it"),
	Entry("sees update_rejected rising without a NACK", func(s *scene) { s.lag(); s.drift.Rejected = 1 }, check.Acked, check.Rejected, "update_rejected is 2"),
	Entry("believes the dump over an ACK", func(s *scene) { s.detail.Effect.Missing = []string{"CDS a"} }, check.Present, check.NotArriving, "lacks.*CDS a"),
	Entry("claims no sight of a removal", func(s *scene) { s.detail.Effect.Resources, s.detail.Effect.Removed = nil, []string{"CDS a"} }, check.Link(""), check.InEffect, "not looked for"),
	Entry("sees an offline proxy", func(s *scene) { s.detail.State = rest.Offline }, check.Acked, check.NotArriving, "not connected"),
	Entry("sees a rollout", func(s *scene) { s.zone.State, s.zone.Reason = rest.Held, "wave 2" }, check.Sent, check.NotArriving, "held: wave 2"),
	Entry("sees a zone's refusal", func(s *scene) { s.zone.State = rest.Rejected }, check.Accepted, check.Rejected, "has not taken it"),
	Entry("sees another version in the zone", func(s *scene) { s.detail.Effect.Digest = "other" }, check.Accepted, check.NotArriving, "another version"),
	Entry("sees that it is left out", func(s *scene) { s.detail.Problems = []string{"meshtimeout/t names clients"} }, check.Wins, check.NotApplied, "names clients"),
	Entry("sees that the merged settings are left out", func(s *scene) { s.detail.Problems = []string{"a MeshTimeout's port stays closed"} }, check.Wins, check.NotApplied, "stays closed"),
	Entry("vouches for no zone that cannot be asked", func(s *scene) { s.zone.State, s.detail.Estimated = rest.Unknown, "Kuma" }, check.Acked, check.Unconfirmed, "nothing is known"),
)
