// Package routes logs what a port serves, at the level debug, as it is registered.
// The access suite reads that log, so no route can be added without a row in its table.
package routes

import (
	"log/slog"
	"net/http"

	"google.golang.org/grpc"
)

func announce(log *slog.Logger, port, route string) {
	log.Debug("serving a route", "port", port, "route", route)
}

// Mux is an http.ServeMux that logs its patterns.
type Mux struct {
	*http.ServeMux
	log  *slog.Logger
	port string
}

// NewMux returns a Mux for the port of a name, such as "api".
func NewMux(log *slog.Logger, port string) *Mux { return &Mux{http.NewServeMux(), log, port} }

// Handle registers a handler.
func (m *Mux) Handle(pattern string, handler http.Handler) {
	announce(m.log, m.port, pattern)
	m.ServeMux.Handle(pattern, handler)
}

// HandleFunc registers a function.
func (m *Mux) HandleFunc(pattern string, handler func(http.ResponseWriter, *http.Request)) {
	m.Handle(pattern, http.HandlerFunc(handler))
}

// LogMethods logs those of a gRPC server that is about to serve.
func LogMethods(log *slog.Logger, port string, server *grpc.Server) {
	for name, service := range server.GetServiceInfo() {
		for _, method := range service.Methods {
			announce(log, port, "/"+name+"/"+method.Name)
		}
	}
}
