package api

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/kds-mesh/kds/internal/naming"
)

var absolutePathPattern = regexp.MustCompile(`^(/|[A-Za-z]:\\)[^\x00]*$`)

func checkHost(f field, host string) {
	if !naming.IsIP(host) && !naming.IsHostName(host) {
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

// checkServer finds what Kuma accepts in a collector's address, and no proxy can use.
func checkServer(f field, text string, usualPort uint16) {
	if _, err := naming.ParseServer(text, usualPort); err != nil {
		f.warnf("is not used: %v", err)
	} else if parsed, err := url.Parse(text); err == nil && parsed.User != nil {
		f.ignored("a user and password in the address are not sent")
	}
}
