package envoyproto

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Problem is one finding about one field. It quotes no value that may be a secret.
type Problem struct {
	// Field is a path within the message, such as "filter_chains[0].filters", or "" for all of it.
	Field  string
	Reason string
	// Warning is set if the message can still be used.
	Warning bool
}

func (p Problem) Error() string {
	if p.Field == "" {
		return p.Reason
	}
	return p.Field + ": " + p.Reason
}

// Problems is what was found in one message.
type Problems []Problem

// Err returns the problems that are more than warnings on one line, or nil.
func (ps Problems) Err() error {
	var reasons []string
	for _, p := range ps {
		if !p.Warning {
			reasons = append(reasons, p.Error())
		}
	}
	if reasons == nil {
		return nil
	}
	return errors.New(strings.Join(reasons, "; "))
}

func (ps *Problems) refuse(path, format string, args ...any) {
	*ps = append(*ps, Problem{Field: path, Reason: fmt.Sprintf(format, args...)})
}

func memberPath(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

func itemPath(path string, i int) string { return path + "[" + strconv.Itoa(i) + "]" }
