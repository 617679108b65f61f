package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/client"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/jsontext"
	"github.com/kds-mesh/kds/internal/terminal"
	"github.com/kds-mesh/kds/pkg/internal/inventory"
)

const (
	watchPoll   = time.Minute
	watchRedial = 500 * time.Millisecond
)

// watched is one line of get --watch.
type watched struct {
	// Kind is added, modified or deleted.
	Kind string `json:"event"`
	rest.Event
}

// watcher follows one type. It selects by name and label itself, so that what stops matching shows as deleted.
type watcher struct {
	typ        api.Type
	mesh, name string
	labels     map[string]string
	known      map[api.Key]rest.Event
}

// orWatch gives get its --watch.
func (c *ctl) orWatch(cmd *cobra.Command, s *selection, out *choice, once func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
	wanted := cmd.Flags().BoolP("watch", "w", false, "go on to print each change, through restarts of the server, until interrupted")
	return func(cmd *cobra.Command, args []string) error {
		if !*wanted {
			return once(cmd, args)
		}
		typeName, name, _ := strings.Cut(strings.Join(args, "/"), "/")
		d, typeErr := c.findType(typeName)
		labels, labelErr := parseSelector(s.labels)
		server, serverErr := c.connect(cmd)
		if err := errors.Join(typeErr, labelErr, serverErr); err != nil {
			return err
		}
		defer server.Close()
		w := &watcher{typ: d.Type, name: name, labels: labels, known: map[api.Key]rest.Event{}}
		if d.MeshScoped && !s.allMeshes {
			w.mesh = s.mesh
			// Later on, the mesh's deletion is news like any other.
			ctx, cancel := context.WithTimeout(cmd.Context(), c.timeout)
			defer cancel()
			if _, err := server.Get(ctx, api.Key{Type: api.MeshType, Name: w.mesh}); client.HasStatus(err, http.StatusNotFound) {
				return rejectionf("there is no mesh %q", w.mesh)
			}
		}
		return w.run(cmd, server, c.timeout, out.value)
	}
}

func (w *watcher) run(cmd *cobra.Command, server *client.Client, patience time.Duration, format string) error {
	cursor, poll, hasBegun, isLost := "", time.Duration(0), false, false
	for cmd.Context().Err() == nil {
		ctx, cancel := context.WithTimeout(cmd.Context(), poll+patience)
		events, err := server.Watch(ctx, w.typ, w.mesh, cursor, poll)
		cancel()
		refusal, refused := errors.AsType[*rest.Error](err)
		switch {
		case cmd.Context().Err() != nil:
		case refused && refusal.Status == http.StatusGone:
			note(cmd, "the server no longer has the changes since the last one; comparing afresh")
			cursor = ""
		case err != nil && (!hasBegun || refused && refusal.Status < http.StatusInternalServerError):
			return err
		case err != nil:
			if !isLost {
				note(cmd, "%v; trying again", err)
			}
			isLost, poll = true, 0
			select {
			case <-time.After(watchRedial):
			case <-cmd.Context().Done():
			}
		default:
			if isLost {
				note(cmd, "the server is back")
			}
			if err := writeWatched(cmd, format, w.take(events.Items, cursor == ""), !hasBegun); err != nil {
				return err
			}
			cursor, poll, hasBegun, isLost = events.Cursor, watchPoll, true, false
		}
	}
	return nil
}

func headOf(e rest.Event) *api.Resource { return &api.Resource{Key: e.Key, Labels: e.Labels} }

func (w *watcher) selects(e rest.Event) bool {
	r := headOf(e)
	return !e.Deleted && inventory.HasLabels(r, w.labels) && slices.Contains([]string{"", r.Name, r.DisplayName(), r.WrittenName()}, w.name)
}

// take returns what is news. If the events are all that there is, the rest has gone.
func (w *watcher) take(events []rest.Event, areAll bool) []watched {
	var news []watched
	unseen := map[api.Key]rest.Event{}
	if areAll {
		maps.Copy(unseen, w.known)
	}
	for _, e := range events {
		old, isKnown := w.known[e.Key]
		delete(unseen, e.Key)
		switch {
		case !w.selects(e):
			if delete(w.known, e.Key); isKnown {
				news = append(news, watched{"deleted", e})
			}
		case !isKnown:
			w.known[e.Key], news = e, append(news, watched{"added", e})
		case old.Revision != e.Revision || string(old.Resource) != string(e.Resource):
			w.known[e.Key], news = e, append(news, watched{"modified", e})
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(unseen), api.Key.Compare) {
		delete(w.known, key)
		news = append(news, watched{"deleted", rest.Event{Key: key, Deleted: true, Labels: unseen[key].Labels}})
	}
	return news
}

// writeWatched has columns of a fixed width, because it cannot know the rows to come.
func writeWatched(cmd *cobra.Command, format string, news []watched, isFirst bool) error {
	const row = "%-8s  %-8v  %-12s  %-32s  %s\n"
	var text strings.Builder
	if isFirst && format == "table" {
		fmt.Fprintf(&text, row, "EVENT", "REVISION", "MESH", "NAME", "ZONE")
	}
	cell := func(value string) string { return terminal.Printable(cmp.Or(value, "-")) }
	for _, n := range news {
		form, err := json.Marshal(n)
		switch r := headOf(n.Event); {
		case err != nil:
			return err
		case format == "table":
			fmt.Fprintf(&text, row, n.Kind, n.Revision, cell(r.Mesh), cell(r.WrittenName()), cell(r.Zone()))
		case format == "json":
			fmt.Fprintf(&text, "%s\n", jsontext.WithoutHTMLEscapes(form))
		default:
			text.WriteString("---\n")
			if err := writeAs(&text, format, form); err != nil {
				return err
			}
		}
	}
	_, err := fmt.Fprint(cmd.OutOrStdout(), text.String())
	return err
}
