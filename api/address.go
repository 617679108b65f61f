package api

import (
	"net/netip"
	"net/url"
	"regexp"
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
func checkURL(f field, text, example string) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	if parsed, err := url.Parse(text); err != nil || parsed.Hostname() == "" {
		f.invalidf("must be an address like %s", example)
	}
}

func checkAbsolutePath(f field, path string) {
	if !absolutePathPattern.MatchString(path) {
		f.invalidf("must be an absolute path")
	}
}
