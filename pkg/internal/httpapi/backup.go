package httpapi

import (
	"cmp"
	"log/slog"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/kds-mesh/kds/pkg/internal/auth"
	"github.com/kds-mesh/kds/store/backup"
)

func (s *server) addBackupRoute() {
	s.handle(route{path: "/_backup", summary: "All of the store at one revision, with its keys and secrets", access: admin, query: []*huma.Param{
		queryParameter("stale", huma.TypeBoolean, "Take what a replica holds even while it is out of touch with its database"),
	}}, http.HandlerFunc(s.serveBackup))
}

func (s *server) serveBackup(w http.ResponseWriter, r *http.Request) {
	takesStale, err := strconv.ParseBool(cmp.Or(r.URL.Query().Get("stale"), "false"))
	if err != nil {
		writeError(w, failure(http.StatusBadRequest, "stale must be true or false"))
		return
	}
	if callerOf(r.Context()).seesStale && !takesStale {
		writeError(w, failure(http.StatusServiceUnavailable,
			"no backup was taken: this replica is out of touch with its database; ask another, or save what it holds with --stale (stale=true)"))
		return
	}
	file, summary, err := backup.Take(s.Store)
	if err != nil {
		writeError(w, failure(http.StatusServiceUnavailable, "no backup was taken: %v", err))
		return
	}
	s.Audit.Record(r.Context(), auth.EventSecretRead, callerOf(r.Context()).actor, slog.String("resource", "backup"), slog.Uint64("revision", uint64(summary.Revision)))
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.Itoa(len(file)))
	w.Header().Set("Cache-Control", "no-store")
	_, _ = w.Write(file) // the caller has gone, and the checksum tells it so
}
