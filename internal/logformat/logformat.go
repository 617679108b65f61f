// Package logformat reads the formats of access logs. Envoy rejects a whole listener
// for one variable that it does not know, so such a one is found first, and kept as text.
package logformat

import (
	_ "embed"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/internal/suggest"
)

// envoyVariables has those of the pinned Envoy, one a line. One that needs an argument ends in "()".
//
//go:embed variables.txt
var envoyVariables string

var tokenPattern = regexp.MustCompile(`%%|%([A-Z0-9_]+)(\(.*?\))?(:[0-9]+)?%|%|[^%]+`)

// Values are what Kuma's own variables stand for on one listener.
type Values struct {
	Mesh, Zone, Workload, Direction, Source, Destination, Address string
}

func (v Values) byName() map[string]string {
	withPort := v.Address + ":0"
	if strings.Contains(v.Address, ":") {
		withPort = "[" + v.Address + "]:0"
	}
	return map[string]string{
		"KUMA_MESH": v.Mesh, "KUMA_ZONE": v.Zone, "KUMA_WORKLOAD": v.Workload, "KUMA_TRAFFIC_DIRECTION": v.Direction,
		"KUMA_SOURCE_SERVICE": v.Source, "KUMA_DESTINATION_SERVICE": v.Destination,
		"KUMA_SOURCE_ADDRESS": withPort, "KUMA_SOURCE_ADDRESS_WITHOUT_PORT": v.Address,
	}
}

// Expand fills in Kuma's variables, and returns a format that Envoy takes.
func Expand(format string, values Values) string {
	var expanded strings.Builder
	own := values.byName()
	for _, token := range tokenPattern.FindAllStringSubmatch(format, -1) {
		text := token[0]
		if value, isOwn := own[strings.Trim(text, "%")]; isOwn && token[1] != "" {
			text = strings.ReplaceAll(value, "%", "%%")
		} else if mistakeIn(token) != "" {
			text = strings.ReplaceAll(text, "%", "%%")
		}
		expanded.WriteString(text)
	}
	return expanded.String()
}

// Mistakes says what in a format looks like a variable and is none.
func Mistakes(format string) []string {
	const enough = 10
	var mistakes []string
	own := Values{}.byName()
	for _, token := range tokenPattern.FindAllStringSubmatch(format, -1) {
		if _, isOwn := own[strings.Trim(token[0], "%")]; isOwn {
			continue
		}
		if mistake := mistakeIn(token); mistake != "" && !slices.Contains(mistakes, mistake) {
			if mistakes = append(mistakes, mistake+hint(token[1], own)); len(mistakes) == enough {
				break
			}
		}
	}
	return slices.Compact(mistakes)
}

// Split cuts an expanded format into variables and the text between them.
func Split(format string) []string { return tokenPattern.FindAllString(format, -1) }

// IsVariable reports whether a piece from Split is one.
func IsVariable(piece string) bool { return len(piece) > len("%%") && piece[0] == '%' }

func isListed(line string) bool { return strings.Contains("\n"+envoyVariables, "\n"+line+"\n") }

func mistakeIn(token []string) string {
	switch text, name, argument := token[0], token[1], token[2]; {
	case text == "%":
		return "a % that starts no variable is logged as text"
	case name == "", isListed(name), isListed(name+"()") && len(argument) > len("()"):
		return ""
	case isListed(name + "()"):
		return fmt.Sprintf("%%%s%% needs an argument in parentheses, so it is logged as text", name)
	default:
		return fmt.Sprintf("%%%.100s%% is no variable, so it is logged as text", name)
	}
}

func hint(name string, own map[string]string) string {
	names := strings.Fields(strings.ReplaceAll(envoyVariables, "()", ""))
	for each := range own {
		names = append(names, each)
	}
	slices.Sort(names)
	if meant := suggest.Closest(name, names); name != "" && meant != "" && meant != name {
		return "; did you mean %" + meant + "%?"
	}
	return ""
}
