package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"charm.land/lipgloss/v2"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/rest"
)

// Past these, zones that are done fold into a count, and proxies are left to -o json.
const (
	mostZonesInResult = 20
	mostZonesInMotion = 8
	mostProxiesOfZone = 10
)

func addProgress(t *table, progress rest.Progress, mostZones int) {
	t.stateColumn = 2
	folded := 0
	for i, zone := range progress.Zones {
		if i >= mostZones && zone.State.IsDone() && len(zone.Behind) == 0 {
			folded++
			continue
		}
		if details := describeZone(zone, progress.Stored); details != "" {
			t.add(zone.Zone, string(zone.State), details)
		} else {
			t.add(zone.Zone, string(zone.State))
		}
		for _, proxy := range zone.Behind[:min(len(zone.Behind), mostProxiesOfZone)] {
			t.add("  " + describeLaggard(proxy))
		}
		if more := len(zone.Behind) - mostProxiesOfZone; more > 0 {
			t.add(fmt.Sprintf("  and %d more, which -o json lists", more))
		}
	}
	if folded > 0 {
		t.add(fmt.Sprintf("and %s, synced or unaffected", counted(folded, "more zone")))
	}
}

func describeZone(zone rest.ZoneProgress, stored time.Time) string {
	var counts []string
	add := func(count int, word string) {
		if count > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", count, word))
		}
	}
	if zone.Proxies != nil {
		add(zone.Proxies.Acked, "acked")
		add(zone.Proxies.Unaffected, "unaffected")
	}
	for _, state := range []rest.State{rest.Rejected, rest.Offline, rest.Pending} {
		count := 0
		for _, proxy := range zone.Behind {
			if proxy.State == state {
				count += max(proxy.Count, 1)
			}
		}
		add(count, string(state))
	}
	parts := []string{strings.Join(counts, ", "), zone.Reason}
	if zone.State == rest.Synced && !zone.Live.IsZero() && !stored.IsZero() {
		parts = append(parts, max(zone.Live.Sub(stored), time.Millisecond).Round(time.Millisecond).String())
	}
	if zone.LeftOut {
		parts = append(parts, "(left out)")
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "  ")
}

func laggardName(proxy rest.ProxyProgress) string {
	if proxy.Count > 0 {
		return fmt.Sprintf("%d more", proxy.Count)
	}
	return proxy.Name
}

func describeLaggard(proxy rest.ProxyProgress) string {
	text := laggardName(proxy) + " " + string(proxy.State)
	if len(proxy.Causes) > 0 {
		var causes []string
		for _, cause := range proxy.Causes {
			causes = append(causes, api.Key{Type: cause.Type, Name: cause.Name}.String())
		}
		text += " " + someOf(causes, len(causes))
	}
	if proxy.State == rest.Offline && !proxy.At.IsZero() {
		text += " since " + proxy.At.Local().Format(time.TimeOnly)
	}
	if proxy.Reason != "" {
		text += ": " + strings.TrimSpace(proxy.Reason)
	}
	if proxy.LeftOut {
		text += " (left out)"
	}
	return text
}

// someOf names the first few of total.
func someOf(names []string, total int) string {
	names = names[:min(len(names), 3)]
	if len(names) == 0 {
		return fmt.Sprint(total)
	}
	if total > len(names) {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), total-len(names))
	}
	return strings.Join(names, ", ")
}

func asArguments(key api.Key) string {
	text := strings.ToLower(string(key.Type)) + " " + key.Name
	if key.Mesh != "" && key.Mesh != api.DefaultMesh {
		text += " -m " + key.Mesh
	}
	return text
}

// roster sorts the zones and proxies of a progress for its summary.
type roster struct {
	// missing are those in the state of the whole.
	missing, leftOut      []string
	done, acked, affected int
	// uncounted is set if a zone that has the change does not say on how many proxies.
	uncounted bool
}

func rosterOf(progress rest.Progress) (r roster) {
	for _, zone := range progress.Zones {
		if zone.LeftOut {
			r.leftOut = append(r.leftOut, zone.Zone)
			continue
		}
		if zone.State.IsDone() {
			r.done++
		}
		if r.uncounted = r.uncounted || zone.Proxies == nil && zone.State == rest.Synced; zone.Proxies != nil {
			r.acked, r.affected = r.acked+zone.Proxies.Acked, r.affected+zone.Proxies.Acked
		}
		before := len(r.missing)
		for _, proxy := range zone.Behind {
			if r.affected += max(proxy.Count, 1); proxy.LeftOut {
				r.leftOut = append(r.leftOut, zone.Zone+"/"+laggardName(proxy))
			} else if proxy.State == progress.State {
				r.missing = append(r.missing, zone.Zone+"/"+laggardName(proxy))
			}
		}
		if zone.State == progress.State && len(r.missing) == before {
			r.missing = append(r.missing, "zone "+zone.Zone)
		}
	}
	return r
}

func summarize(progress rest.Progress, timedOut bool) string {
	r := rosterOf(progress)
	text, who := fmt.Sprintf("revision %d ", progress.Revision), someOf(r.missing, len(r.missing))
	switch state := progress.State; {
	case len(progress.Zones) == 0 && state.IsDone():
		text += "is stored, and there is no zone to send it to"
	case state.IsDone():
		if text += fmt.Sprintf("is live: %d of %s", r.done, counted(len(progress.Zones), "zone")); !r.uncounted {
			text += fmt.Sprintf(", %d of %d affected proxies", r.acked, r.affected)
		}
	case state == rest.Superseded:
		text += fmt.Sprintf("is superseded by revision %d", progress.SupersededBy)
	case state == rest.Rejected:
		text += "is stored, but rejected by " + who + undoHint(progress)
	case state == rest.Pinned:
		text += "is stored, but pinned in " + who + releaseHint(progress)
	case state == rest.Unknown:
		text += "is stored, but whether it is live is unknown for " + who + "; --zone waits for the others alone"
	case len(r.missing) == 0:
		text += "is not live: every zone is left out"
	default:
		text += fmt.Sprintf("is not live: %s %s", who, state)
	}
	if progress.State == rest.Offline && len(r.missing) > 0 && len(r.leftOut) == 0 {
		text += "; --skip-offline judges by the others alone"
	}
	if timedOut {
		text = "timed out; " + text
	}
	if len(r.leftOut) > 0 {
		text += "; left out: " + someOf(r.leftOut, len(r.leftOut))
	}
	return text
}

// undoHint offers no undo if the rejection is traced to another change, or to a copy of what was written elsewhere.
func undoHint(progress rest.Progress) string {
	for _, zone := range progress.Zones {
		for _, proxy := range zone.Behind {
			if len(proxy.Causes) == 0 || len(progress.Resources) == 0 {
				continue
			}
			if !slices.ContainsFunc(proxy.Causes, func(cause rest.Cause) bool { return slices.Contains(progress.Resources, cause.Key) }) {
				if len(proxy.Causes) > 1 {
					return fmt.Sprintf(" because of %s or another of %d resources", proxy.Causes[0], len(proxy.Causes))
				}
				return " because of " + proxy.Causes[0].String()
			}
		}
	}
	// Its plan may be rolling it back already, and an undo of that would bring it again.
	if progress.Rollout != 0 {
		return fmt.Sprintf(". It is staged: kdsctl rollout status --revision %d", progress.Rollout)
	}
	if len(progress.Resources) == 1 {
		return ". To go back: kdsctl rollout undo " + asArguments(progress.Resources[0])
	}
	return fmt.Sprintf(". To go back: kdsctl rollout undo --revision %d", progress.Revision)
}

// progressDisplay shows a wait on stderr: as a table that is redrawn on a terminal, and elsewhere as a line for each piece of news.
type progressDisplay struct {
	cmd *cobra.Command
	// screen is nil unless stderr is a terminal, and drawn counts the lines on it.
	screen *os.File
	drawn  int
	told   map[string]string
	// lost is why the API does not answer at the moment.
	lost error
}

func newProgressDisplay(cmd *cobra.Command) *progressDisplay {
	d := &progressDisplay{cmd: cmd, told: map[string]string{}}
	if file, ok := cmd.ErrOrStderr().(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" {
		d.screen = file
	}
	return d
}

func (d *progressDisplay) update(progress rest.Progress, err error) {
	wasLost := d.lost != nil
	switch d.lost = err; {
	case err != nil && !wasLost:
		d.erase()
		note(d.cmd, "%v; still waiting", err)
	case err != nil, progress.Final:
	case d.screen != nil:
		d.redraw(progress)
	default:
		d.tell(progress)
	}
}

func (d *progressDisplay) tell(progress rest.Progress) {
	for _, zone := range progress.Zones {
		line := string(zone.State)
		var names []string
		for _, proxy := range zone.Behind {
			names = append(names, laggardName(proxy))
		}
		if len(names) > 0 {
			line += ": " + someOf(names, len(names))
		}
		// Every change starts as pending.
		if line != d.told[zone.Zone] && (line != string(rest.Pending) || d.told[zone.Zone] != "") {
			d.told[zone.Zone] = line
			note(d.cmd, "zone %s %s", zone.Zone, line)
		}
	}
}

// redraw keeps within the screen, since a line that wraps or scrolls away could not be erased.
func (d *progressDisplay) redraw(progress rest.Progress) {
	width, height, err := term.GetSize(int(d.screen.Fd()))
	if err != nil || width < 2 || height < 3 {
		width, height = 80, 24
	}
	var t table
	addProgress(&t, progress, mostZonesInMotion)
	t.rows = t.rows[:min(len(t.rows), height-2)]
	t.add(fmt.Sprintf("waiting for revision %d: %d of %s done", progress.Revision, rosterOf(progress).done, counted(len(progress.Zones), "zone")))
	d.erase()
	_, _ = lipgloss.Fprintln(d.screen, lipgloss.NewStyle().MaxWidth(width-1).Render(strings.TrimSuffix(t.render(), "\n")))
	d.drawn = len(t.rows)
}

func (d *progressDisplay) erase() {
	if d.drawn > 0 {
		fmt.Fprintf(d.screen, "\r\x1b[%dA\x1b[J", d.drawn)
		d.drawn = 0
	}
}
