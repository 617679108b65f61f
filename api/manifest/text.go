package manifest

import (
	"bytes"
	"fmt"
	"iter"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var placeholderPattern = regexp.MustCompile(`\{\{ *([A-Za-z_][A-Za-z0-9_.-]*) *\}\}`)

// bareKeyPattern is a start that only YAML's flow style has, so its errors are not to be those of JSON.
var bareKeyPattern = regexp.MustCompile(`^\[?\s*\{\s*\w+: `)

// decodeText undoes what editors add: a byte order mark, UTF-16 and other line ends.
func decodeText(data []byte) (string, *syntaxError) {
	if len(data) > MaxInputSize {
		return "", &syntaxError{reason: fmt.Sprintf("the input is larger than the limit of %d MiB; split it", MaxInputSize>>20)}
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", &syntaxError{reason: "cannot decode the text: " + err.Error()}
	}
	// A mark also stands at the head of each file that was joined with cat.
	text := strings.NewReplacer("\r\n\ufeff", "\n", "\n\ufeff", "\n", "\r\n", "\n", "\r", "\n").Replace(string(data))
	if utf8.ValidString(text) && !bytes.ContainsRune(data, 0) {
		return text, nil
	}
	bad := strings.IndexFunc(text, func(r rune) bool { return r == utf8.RuneError || r == 0 })
	return "", &syntaxError{position{strings.Count(text[:bad], "\n") + 1, 1}, "this is not UTF-8 text; save the file as UTF-8"}
}

func (r *Reader) fillVariables(text string) string {
	if len(r.options.Variables) == 0 {
		return text
	}
	return placeholderPattern.ReplaceAllStringFunc(text, func(placeholder string) string {
		name := placeholderPattern.FindStringSubmatch(placeholder)[1]
		value, ok := r.options.Variables[name]
		if !ok {
			return placeholder // perhaps the resource's own template
		}
		r.usedVariables[name] = true
		return value
	})
}

// parsed is one top-level value of an input, or the reason why there is none.
type parsed struct {
	source  *source
	root    *node
	failure *syntaxError
}

// parse yields the documents of an input, skipping empty ones.
func parse(file, text string) iter.Seq[parsed] {
	return func(yield func(parsed) bool) {
		for from := range splitDocuments(file, text) {
			roots, failure := parseDocument(from)
			if failure != nil && !yield(parsed{source: from, failure: failure}) {
				return
			}
			for _, root := range roots {
				if root.kind != nullNode && !yield(parsed{source: from, root: root}) {
					return
				}
			}
		}
	}
}

func parseDocument(from *source) ([]*node, *syntaxError) {
	uncommented := withoutSlashComments(from)
	body := strings.TrimSpace(uncommented.text)
	if !strings.HasPrefix(body, "{") && !strings.HasPrefix(body, "[") || bareKeyPattern.MatchString(body) {
		return parseYAML(from)
	}
	roots, jsonFailure := parseJSON(uncommented)
	if jsonFailure == nil {
		return roots, nil
	}
	// YAML's flow style also starts with a bracket, and covers JSON with comments.
	if roots, failure := parseYAML(from); failure == nil {
		return roots, nil
	}
	return nil, jsonFailure
}

// withoutSlashComments blanks the lines that start with //, which people add to
// JSON. No JSON string can span lines, so none is touched.
func withoutSlashComments(from *source) *source {
	if !strings.Contains(from.text, "//") {
		return from
	}
	var text strings.Builder
	for line := range strings.Lines(from.text) {
		if strings.HasPrefix(strings.TrimLeft(line, " \t"), "//") {
			line = "\n"
		}
		text.WriteString(line)
	}
	return &source{file: from.file, text: text.String(), firstLine: from.firstLine}
}

// splitDocuments cuts at YAML's markers, which no scalar may hold at the start
// of a line, so that a mistake in one document does not hide the next one's.
func splitDocuments(file, text string) iter.Seq[*source] {
	return func(yield func(*source) bool) {
		var document strings.Builder
		firstLine, lineNumber, hasContent := 1, 0, false
		flush := func() bool {
			defer document.Reset()
			return !hasContent || yield(&source{file: file, text: document.String(), firstLine: firstLine})
		}
		for line := range strings.Lines(text) {
			lineNumber++
			switch {
			case isMarker(line, "---"), isMarker(line, "..."):
				if !flush() {
					return
				}
				firstLine, line, hasContent = lineNumber, "   "+line[3:], false
			case isMarker(line, "%YAML"):
				line = "\n"
			}
			document.WriteString(line)
			if content := strings.TrimSpace(line); content != "" && content[0] != '#' {
				hasContent = true
			}
		}
		flush()
	}
}

func isMarker(line, marker string) bool {
	rest, ok := strings.CutPrefix(line, marker)
	return ok && (rest == "" || strings.ContainsRune(" \t\n", rune(rest[0])))
}
