package httpapi

import (
	"net/http"
	"runtime"
	"runtime/pprof"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"
)

const (
	defaultProfileSeconds = 30
	maxProfileSeconds     = 300
)

// addProfileRoutes does without net/http/pprof. To import that would add routes to the default
// mux of a program that embeds kds, and one of them shows the command line, which may hold a secret.
func (s *server) addProfileRoutes() {
	s.handle(route{path: "/debug/pprof/{name}", summary: "A profile for go tool pprof, with --pprof", access: admin, query: []*huma.Param{
		queryParameter("seconds", huma.TypeInteger, "For profile: how long to watch the CPU, up to 300; 30 if absent"),
		queryParameter("gc", huma.TypeInteger, "1 collects garbage first"),
		queryParameter("debug", huma.TypeInteger, "1 or 2 gives text"),
	}}, http.HandlerFunc(s.serveProfile))
}

func (s *server) serveProfile(w http.ResponseWriter, r *http.Request) {
	switch name := r.PathValue("name"); {
	case !s.Profiles:
		writeError(w, failure(http.StatusNotFound, "profiles are off; start this process with --pprof"))
	case name == "profile":
		serveCPUProfile(w, r)
	case name == "heap", name == "allocs", name == "goroutine":
		if r.FormValue("gc") == "1" {
			runtime.GC()
		}
		debug, _ := strconv.Atoi(r.FormValue("debug")) // anything else asks for the binary form
		_ = pprof.Lookup(name).WriteTo(w, debug)       // the caller has gone
	default:
		writeError(w, failure(http.StatusNotFound, "there is no profile %.100q, only profile, heap, allocs and goroutine", name))
	}
}

func serveCPUProfile(w http.ResponseWriter, r *http.Request) {
	seconds := defaultProfileSeconds
	if r.URL.Query().Has("seconds") {
		seconds, _ = strconv.Atoi(r.FormValue("seconds")) // 0 if it is no number
	}
	if seconds < 1 || seconds > maxProfileSeconds {
		writeError(w, failure(http.StatusBadRequest, "seconds must be a number from 1 to %d", maxProfileSeconds))
		return
	}
	if err := pprof.StartCPUProfile(w); err != nil {
		writeError(w, failure(http.StatusConflict, "%v", err))
		return
	}
	defer pprof.StopCPUProfile()
	select {
	case <-time.After(time.Duration(seconds) * time.Second):
	case <-r.Context().Done():
	}
}
