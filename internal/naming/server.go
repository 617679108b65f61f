package naming

import (
	"errors"
	"net/url"
	"strconv"
	"strings"
)

// Server is where a collector listens.
type Server struct {
	Host string
	Port uint16
	// Path includes the query, and may be empty.
	Path string
}

// ParseServer reads a URL, with or without a scheme. If usualPort is 0, it must have a port.
// The error does not quote it, since it may hold a password.
func ParseServer(text string, usualPort uint16) (Server, error) {
	if IsIP(text) && strings.Contains(text, ":") {
		text = "[" + text + "]"
	}
	if !strings.Contains(text, "://") {
		text = "//" + text
	}
	parsed, err := url.Parse(text)
	if err != nil || !IsIP(parsed.Hostname()) && !IsHostName(parsed.Hostname()) {
		return Server{}, errors.New("the address names no host")
	}
	server := Server{Host: parsed.Hostname(), Port: usualPort}
	if parsed.Path != "" || parsed.RawQuery != "" {
		server.Path = parsed.RequestURI()
	}
	if parsed.Port() != "" {
		port, err := strconv.ParseUint(parsed.Port(), 10, 16)
		if server.Port = uint16(port); err != nil {
			server.Port = 0
		}
	}
	if server.Port == 0 {
		return Server{}, errors.New("the address needs a port from 1 to 65535")
	}
	return server, nil
}
