// Package selector reads the labels that a command or a request narrows itself to.
//
// A selector may decide what is deleted, so one that could mean something else is refused.
package selector

import (
	"fmt"
	"regexp"
	"strings"
)

// termPattern takes the spaces and the == that kubectl does.
var termPattern = regexp.MustCompile(`^\s*([\w./-]+)\s*==?\s*([\w.-]*)\s*$`)

// Parse returns the labels of terms such as app=web. All of them must hold.
func Parse(terms []string) (map[string]string, error) {
	labels := map[string]string{}
	for _, term := range terms {
		parts := termPattern.FindStringSubmatch(term)
		if parts == nil {
			return nil, fmt.Errorf("%.100q is not key=value; a selector has only equalities, of letters, digits, '-', '_', '.' and in a key '/'", strings.TrimSpace(term))
		}
		if _, repeated := labels[parts[1]]; repeated {
			return nil, fmt.Errorf("the key %.100q is there twice; a resource must have all of the labels, so give each key once", parts[1])
		}
		labels[parts[1]] = parts[2]
	}
	return labels, nil
}
