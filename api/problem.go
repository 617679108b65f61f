package api

import (
	"fmt"
	"strconv"
	"strings"
)

// Severity says what a Problem means for a write.
type Severity string

// The severities.
const (
	// Invalid refuses the resource.
	Invalid Severity = "error"
	// Unenforced marks a security setting that kds zones store but do not enforce.
	Unenforced Severity = "unenforced"
	// Warning marks anything else that will not do what its author may expect.
	Warning Severity = "warning"
)

// Problem is one finding about one field.
type Problem struct {
	// Field is a path in the Universal form, such as "spec.to[0].default".
	Field    string
	Reason   string
	Severity Severity
}

func (p Problem) String() string {
	if p.Field == "" {
		return p.Reason
	}
	return p.Field + ": " + p.Reason
}

// Problems is what validation found in one resource.
type Problems []Problem

// Of returns the problems of one severity.
func (ps Problems) Of(severity Severity) Problems {
	var found Problems
	for _, p := range ps {
		if p.Severity == severity {
			found = append(found, p)
		}
	}
	return found
}

func (ps Problems) String() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "; ")
}

// field is a place in a resource, against which problems are reported.
type field struct {
	path     string
	problems *Problems
	// inert is set once the whole resource has been reported as without effect,
	// which leaves nothing to say about the effect of its parts.
	inert bool
	// lenient turns refusals into warnings.
	lenient bool
}

// leniently is for mistakes that Kuma accepts: to refuse them would block sync.
func (f field) leniently() field {
	f.lenient = true
	return f
}

func (f field) at(name string) field {
	if f.path != "" {
		name = f.path + "." + name
	}
	f.path = name
	return f
}

func (f field) index(i int) field {
	f.path += "[" + strconv.Itoa(i) + "]"
	return f
}

func (f field) report(severity Severity, reason string) {
	*f.problems = append(*f.problems, Problem{Field: f.path, Reason: reason, Severity: severity})
}

func (f field) invalidf(format string, args ...any) {
	severity := Invalid
	if f.lenient {
		severity = Warning
	}
	f.report(severity, fmt.Sprintf(format, args...))
}

func (f field) warnf(format string, args ...any) { f.report(Warning, fmt.Sprintf(format, args...)) }

// ignored tells the user that kds zones do nothing with the field.
func (f field) ignored(consequence string) {
	if !f.inert {
		f.report(Warning, "stored and synced, but kds zones do not apply it: "+consequence)
	}
}

// unenforced is ignored for a field that concerns security.
func (f field) unenforced(consequence string) {
	if !f.inert {
		f.report(Unenforced, "stored and synced, but kds zones do not enforce it: "+consequence)
	}
}
