// Package naming holds the syntax of the names and addresses in resources.
package naming

import (
	"errors"
	"net/netip"
	"regexp"
	"strings"
)

var (
	subdomainPattern = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)
	dnsLabelPattern  = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)
	zoneNamePattern  = regexp.MustCompile(`^[a-z0-9]([-.a-z0-9]{0,61}[a-z0-9])?$`)
	// Other people's host names may have capitals and underscores.
	hostNamePattern = regexp.MustCompile(`^\w[\w-]{0,62}(\.\w[\w-]{0,62})*[._]?$`)
)

// IsIP is false for an address with a zone, such as fe80::1%eth0.
func IsIP(text string) bool {
	ip, err := netip.ParseAddr(text)
	return err == nil && ip.Zone() == ""
}

// IsHostName is false for an IP address.
func IsHostName(text string) bool {
	return len(text)-strings.Count(text, ".") <= 255 && hostNamePattern.MatchString(text) && !IsIP(text)
}

// IsSubdomain reports whether name has the form of an RFC 1123 name in lower case, whatever its length.
func IsSubdomain(name string) bool { return subdomainPattern.MatchString(name) }

// IsDNSLabel reports whether name is an RFC 1035 label.
func IsDNSLabel(name string) bool { return dnsLabelPattern.MatchString(name) }

// CheckZone returns the rule that a zone's name breaks, or nil.
func CheckZone(name string) error {
	if !zoneNamePattern.MatchString(name) || !subdomainPattern.MatchString(name) {
		return errors.New("a zone's name has at most 63 lower-case letters, digits, '-' and '.', and starts and ends with a letter or digit")
	}
	return nil
}
