package auth

import (
	"context"
	"io"
	"log/slog"
	"os"
	"time"

	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/kds-mesh/kds/api"
)

// The events of the audit log.
const (
	EventWrite      = "write"
	EventDenied     = "denied"
	EventSecretRead = "secret-read"
)

// Audit is a log of JSON lines that says who did what. It holds no content of a resource.
type Audit struct {
	handler slog.Handler
	file    io.Closer
	log     *slog.Logger
}

// OpenAudit appends to a file of mode 0600, or writes to stderr if path is "-".
// The file is rotated at 100 MB, and five old ones are kept. A device or a pipe is not rotated.
func OpenAudit(path string, log *slog.Logger) (*Audit, error) {
	if path == "-" {
		return &Audit{handler: slog.NewJSONHandler(os.Stderr, nil), file: io.NopCloser(nil), log: log}, nil
	}
	file, err := openLog(path)
	if err != nil {
		return nil, err
	}
	return &Audit{handler: slog.NewJSONHandler(file, nil), file: file, log: log}, nil
}

func openLog(path string) (io.WriteCloser, error) {
	// A rotation would rename a device such as /dev/stdout, and put a file in its place.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	}
	file := &lumberjack.Logger{Filename: path, MaxSize: 100, MaxBackups: 5}
	_, err := file.Write(nil) // fail now, not at the first event
	return file, err
}

// Actor is who an event is about.
type Actor struct {
	Name, TokenID, Address string
}

// Record adds an event.
func (a *Audit) Record(ctx context.Context, event string, who Actor, details ...slog.Attr) {
	record := slog.NewRecord(time.Now(), slog.LevelInfo, event, 0)
	record.AddAttrs(slog.String("user", who.Name), slog.String("token", who.TokenID), slog.String("from", who.Address))
	record.AddAttrs(details...)
	if err := a.handler.Handle(ctx, record); err != nil {
		a.log.Error("cannot write the audit log", "error", err)
	}
}

// RecordWrite adds a write that has made a revision.
func (a *Audit) RecordWrite(ctx context.Context, who Actor, resource, outcome string, revision api.Revision) {
	a.Record(ctx, EventWrite, who, slog.String("resource", resource), slog.String("outcome", outcome), slog.Uint64("revision", uint64(revision)))
}

// Close closes the file.
func (a *Audit) Close() error { return a.file.Close() }
