package api

import (
	"errors"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// Other people's host names may have capitals and underscores.
var (
	hostNamePattern     = regexp.MustCompile(`^\w[\w-]{0,62}(\.\w[\w-]{0,62})*[._]?$`)
	absolutePathPattern = regexp.MustCompile(`^(/|[A-Za-z]:\\)[^\x00]*$`)
)

func isIP(text string) bool {
	ip, err := netip.ParseAddr(text)
	return err == nil && ip.Zone() == ""
}

func isHostName(text string) bool {
	return len(text)-strings.Count(text, ".") <= 255 && hostNamePattern.MatchString(text) && !isIP(text)
}

func checkHost(f field, host string) {
	if !isIP(host) && !isHostName(host) {
		f.invalidf("must be an IP address or a host name")
	}
}

// checkURL takes a URL with or without a scheme. It does not quote it, since it may hold a password.
func checkURL(f field, text, example string, usualPort uint16) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	if parsed, err := url.Parse(text); err != nil || parsed.Hostname() == "" {
		f.invalidf("must be an address like %s", example)
		return
	}
	checkServer(f, text, usualPort)
}

func checkAbsolutePath(f field, path string) {
	if !absolutePathPattern.MatchString(path) {
		f.invalidf("must be an absolute path")
	}
}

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
	if isIP(text) && strings.Contains(text, ":") {
		text = "[" + text + "]"
	}
	if !strings.Contains(text, "://") {
		text = "//" + text
	}
	parsed, err := url.Parse(text)
	if err != nil || !isIP(parsed.Hostname()) && !isHostName(parsed.Hostname()) {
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

// checkServer finds what Kuma accepts in a collector's address, and no proxy can use.
func checkServer(f field, text string, usualPort uint16) {
	if _, err := ParseServer(text, usualPort); err != nil {
		f.warnf("is not used: %v", err)
	} else if parsed, err := url.Parse(text); err == nil && parsed.User != nil {
		f.ignored("a user and password in the address are not sent")
	}
}
