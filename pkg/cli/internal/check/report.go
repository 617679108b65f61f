// Package check follows a resource from the store to a proxy's /config_dump, and
// names the first link that is broken. It knows only what the REST API says.
package check

import (
	"fmt"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
)

// Link is one step of a resource's way.
type Link string

// The links, in order.
const (
	Stored   Link = "stored"
	Sent     Link = "sent"
	Accepted Link = "accepted"
	Selects  Link = "selects"
	Wins     Link = "wins"
	Acked    Link = "acked"
	Present  Link = "present"
)

// Result is how a link stands.
type Result string

// The results. Noted breaks nothing.
const (
	OK     Result = "ok"
	Noted  Result = "note"
	Failed Result = "fail"
)

// Verdict sums a report up.
type Verdict string

// The verdicts.
const (
	InEffect    Verdict = "in effect"
	Absent      Verdict = "not stored"
	NotArriving Verdict = "not arriving"
	Rejected    Verdict = "rejected"
	NotApplied  Verdict = "arrived but does not apply"
	Overridden  Verdict = "arrived but overridden"
	Pinned      Verdict = "arrived but pinned"
	Unconfirmed Verdict = "cannot be confirmed"
)

// Step is one finding.
type Step struct {
	Link   Link   `json:"link"`
	Result Result `json:"result"`
	Text   string `json:"text"`
}

// Report ends at the first broken link.
type Report struct {
	Verdict Verdict `json:"verdict"`
	// Broken and Next are empty if the resource is in effect.
	Broken Link   `json:"broken,omitempty"`
	Next   string `json:"next,omitempty"`
	Steps  []Step `json:"steps"`
}

// NotStored is the report on a resource that is not there.
func NotStored(why string) Report {
	var r Report
	r.add(Stored, Failed, "%s", why)
	r.end(Absent, "kdsctl apply -f FILE; or look in the other meshes with kdsctl get TYPE -A")
	return r
}

// AddPin tells of a pin on a resource that is not stored: one that takes it away, or that outlasts its deletion.
func (r *Report) AddPin(key api.Key, pins []rest.Pin) {
	for _, pin := range pins {
		if pin.Resource.Key == key {
			r.pinned(pin.Zone, pin.String(), pin.Resource)
			return
		}
	}
}

func (r *Report) pinned(zone, pin string, resource rest.Cause) {
	r.add(Accepted, Failed, "in zone %s, %s", zone, pin)
	r.end(Pinned, "against zone "+zone+": kdsctl pin release "+arguments(resource))
}

func (r *Report) add(link Link, result Result, format string, args ...any) {
	r.Steps = append(r.Steps, Step{link, result, fmt.Sprintf(format, args...)})
}

// end makes the last step the broken one.
func (r *Report) end(verdict Verdict, next string) {
	r.Verdict, r.Broken, r.Next = verdict, r.Steps[len(r.Steps)-1].Link, next
}

// Title names a resource, and its zone if it was written in one.
func Title(c rest.Cause) string {
	title := api.Key{Type: c.Type, Name: c.Name}.String()
	if c.Zone != "" {
		title += " (zone " + c.Zone + ")"
	}
	return title
}

// Short cuts a text to fit a line.
func Short(text string) string {
	const longest = 80
	if runes := []rune(text); len(runes) > longest {
		return string(runes[:longest-3]) + "..."
	}
	return text
}

// Some lists the first few names.
func Some(names []string) string {
	const listed = 3
	if len(names) > listed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:listed], ", "), len(names)-listed)
	}
	return strings.Join(names, ", ")
}

// arguments are those with which kdsctl finds a resource.
func arguments(c rest.Cause) string {
	return strings.ToLower(string(c.Type)) + " " + c.Name + meshFlag(c.Mesh)
}

func meshFlag(mesh string) string {
	if mesh == "" || mesh == api.DefaultMesh {
		return ""
	}
	return " -m " + mesh
}

func getCommand(c rest.Cause) string {
	if c.Zone != "" {
		return "kdsctl get " + arguments(c) + " -l " + api.ZoneLabel + "=" + c.Zone + " -o yaml"
	}
	return "kdsctl get " + arguments(c) + " -o yaml"
}

func proxyCommand(verb string, proxy rest.Cause) string {
	return "kdsctl proxy " + verb + " " + proxy.Name + meshFlag(proxy.Mesh) + " --zone " + proxy.Zone
}
