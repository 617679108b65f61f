package schedule

import (
	"fmt"
	"strings"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/e2e/robustness/internal/history"
	"github.com/kds-mesh/kds/features"
)

// Each resource says in these labels which write of which item it is. A route also puts its stamp on requests.
const (
	HomeLabel   = "trial/home"
	NameLabel   = "trial/name"
	StampLabel  = "trial/stamp"
	StampHeader = "x-stamp"
)

// Write is due At. Its Document is empty for a deletion.
type Write struct {
	history.Write
	Document string
	At       time.Duration
}

// Ports are those of a site. The server has two services, between which the route shifts.
type Ports struct {
	Outbound, Caller, Application int
	Server                        [2]int
}

// Meshes returns their names.
func Meshes() []string { return []string{"shop", "bank"} }

// Foundation returns what the global has before any zone joins.
func (p *Planner) Foundation() (writes []Write) {
	for _, zone := range p.Zones {
		writes = append(writes, p.zone(zone, false))
	}
	for i, mesh := range Meshes() {
		ca := ""
		if i == 0 && p.MutualTLS {
			ca = "first"
		}
		allowAll := p.draft(history.Global, api.MeshTrafficPermissionType, mesh, "all", history.ToZones)
		writes = append(writes, p.mesh(mesh, ca),
			allowAll.with("spec: {targetRef: {kind: Mesh}, from: [{targetRef: {kind: Mesh}, default: {action: Allow}}]}"), p.route(mesh))
	}
	return writes
}

// Dataplanes returns the server and the caller of a site.
func (p *Planner) Dataplanes(site history.Site, ports Ports) []Write {
	inbound := func(port int, service string) string {
		return fmt.Sprintf("{port: %d, servicePort: %d, tags: {kuma.io/service: %s, kuma.io/protocol: http}}", port, ports.Application, service)
	}
	return []Write{
		p.draftOf(site.Server(), history.ToGlobal).with(fmt.Sprintf("networking: {address: 127.0.0.1, inbound: [%s, %s]}",
			inbound(ports.Server[0], "api-0"), inbound(ports.Server[1], "api-1"))),
		p.draftOf(site.Caller(), history.ToGlobal).with(fmt.Sprintf("networking: {address: 127.0.0.1, inbound: [%s], outbound: [{port: %d, tags: {kuma.io/service: api-0}}]}",
			inbound(ports.Caller, "web"), ports.Outbound)),
	}
}

// edit draws from few names, so that they are written again and again.
func (p *Planner) edit() Write {
	mesh, zone := pick(p, Meshes()), pick(p, p.Zones)
	switch roll := p.random.IntN(20); {
	case roll == 0 && p.MutualTLS && p.oneIn(3):
		return p.Rotation(pick(p, []string{"first", "second", "third"}))
	case roll < 6:
		return p.route(mesh)
	case roll < 8:
		return p.zone(zone, p.oneIn(3))
	case roll < 14:
		return p.orDeletion(p.policy(history.Global, mesh))
	case roll < 17:
		return p.orDeletion(p.policy(zone, mesh))
	default:
		service := p.draft(zone, api.MeshServiceType, mesh, p.name(zone), history.ToZones)
		return p.orDeletion(p.addressed(service).with(fmt.Sprintf("spec: {ports: [{port: %d}]}", 1+service.Stamp%65535)))
	}
}

// name differs between homes, since without the feature hash-suffix equal ones would collide.
func (p *Planner) name(home string) string { return fmt.Sprintf("%s-%d", home, p.random.IntN(3)) }

func (p *Planner) orDeletion(w Write) Write {
	if p.oneIn(4) {
		w.Deletes, w.Document = true, ""
	}
	return w
}

// mesh has no default policies, so nothing is retried. An empty ca means no mTLS.
func (p *Planner) mesh(name, ca string) Write {
	body := "skipCreatingInitialPolicies: ['*']"
	if ca != "" {
		body += fmt.Sprintf(", mtls: {enabledBackend: %s, backends: [{name: %[1]s, type: builtin}]}", ca)
	}
	return p.draft(history.Global, api.MeshType, "", name, history.ToZones).with(body)
}

// Rotation gives the first mesh the CA of a name.
func (p *Planner) Rotation(ca string) Write { return p.mesh(Meshes()[0], ca) }

func (p *Planner) zone(name string, disabled bool) Write {
	d := p.draftOf(history.ZoneItem(name), history.StaysHome)
	d.Tier, d.Disabled = p.tier(), disabled
	d.label("tier", d.Tier)
	return d.with(fmt.Sprintf("enabled: %t", !disabled))
}

func (p *Planner) tier() string { return pick(p, []string{"prod", "test"}) }

// route leads to one of four clusters, so that most edits need a cluster that the proxy lacks, and leave one behind.
func (p *Planner) route(mesh string) Write {
	d := p.draftOf(history.Site{Mesh: mesh}.Route(), history.ToZones)
	kind := pick(p, []string{"MeshService", "MeshServiceSubset, tags: {kuma.io/protocol: http}"})
	return d.with(fmt.Sprintf(`spec: {targetRef: {kind: Mesh}, to: [{targetRef: {kind: MeshService, name: api-0}, rules: [{matches: [{path: {type: PathPrefix, value: /}}],
		default: {backendRefs: [{kind: %s, name: api-%d}], filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: %s, value: "%d"}]}}]}}]}]}`,
		kind, p.random.IntN(2), StampHeader, d.Stamp))
}

// policy edits the clusters of each proxy that it reaches.
func (p *Planner) policy(home, mesh string) Write {
	d := p.draft(home, api.MeshTimeoutType, mesh, p.name(home), history.ToZones)
	target, to := "targetRef: {kind: Mesh}, ", "{kind: Mesh}"
	if p.oneIn(3) {
		target, d.Audience.Needs = "", []string{features.OptionalTopLevelTargetRef}
	}
	if home != history.Global && p.oneIn(2) {
		d.Audience.Reach = history.ToGlobal
	} else if home != history.Global {
		to, d.Audience.Needs = "{kind: MeshService, name: api-0}", append(d.Audience.Needs, features.ProducerPolicyFlow)
		d.label(api.PolicyRoleLabel, api.RoleProducer)
	}
	return p.addressed(d).with(fmt.Sprintf("spec: {%sto: [{targetRef: %s, default: {connectionTimeout: %dms}}]}", target, to, 20_000+d.Stamp))
}

func (p *Planner) addressed(d *draft) *draft {
	if p.oneIn(10) {
		d.Audience.Reach = history.StaysHome
		d.label(api.SyncLabel, "disabled")
	}
	if d.Audience.Reach == history.ToZones && p.oneIn(3) {
		d.Audience.Zones = []string{pick(p, p.Zones)}
		d.label(api.ToZoneLabelPrefix+d.Audience.Zones[0], "true")
	}
	if d.Audience.Reach == history.ToZones && p.oneIn(3) {
		d.Audience.Tier = p.tier()
		d.label(api.ToZonesWithLabelPrefix+"tier", d.Audience.Tier)
	}
	return d
}

type draft struct {
	history.Write
	labels []string
}

func (p *Planner) draft(home string, typ api.Type, mesh, name string, reach history.Reach) *draft {
	return p.draftOf(history.Item{Home: home, Key: api.Key{Type: typ, Mesh: mesh, Name: name}}, reach)
}

func (p *Planner) draftOf(item history.Item, reach history.Reach) *draft {
	p.stamp++
	d := &draft{Write: history.Write{Item: item, Stamp: p.stamp, Audience: history.Audience{Reach: reach}}}
	d.label(HomeLabel, item.Home)
	d.label(NameLabel, item.Name)
	d.label(StampLabel, fmt.Sprint(p.stamp))
	return d
}

func (d *draft) label(key, value string) {
	d.labels = append(d.labels, fmt.Sprintf("%s: %q", key, value))
}

func (d *draft) with(body string) Write {
	if d.Item.Mesh != "" {
		body = "mesh: " + d.Item.Mesh + ", " + body
	}
	return Write{Write: d.Write, Document: fmt.Sprintf("{type: %s, name: %s, labels: {%s}, %s}", d.Item.Type, d.Item.Name, strings.Join(d.labels, ", "), body)}
}
