package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"charm.land/lipgloss/v2"
	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/jsontext"
	"github.com/kds-mesh/kds/internal/terminal"
)

func addOutput(cmd *cobra.Command) *choice {
	return addChoice(cmd, "output", "o", "form of the result", "table", "yaml", "json")
}

// show prints a result in the form that was asked for; fill makes its table.
func show[T any](cmd *cobra.Command, format *choice, result T, fill func(*table)) error {
	if format.value == "table" {
		var t table
		fill(&t)
		return t.write(cmd.OutOrStdout())
	}
	text, err := json.Marshal(result)
	if err != nil {
		return err
	}
	return writeAs(cmd.OutOrStdout(), format.value, text)
}

func writeAs(w io.Writer, format string, jsonText []byte) error {
	if format == "json" {
		var indented bytes.Buffer
		if err := json.Indent(&indented, jsontext.WithoutHTMLEscapes(jsonText), "", "  "); err != nil {
			return err
		}
		_, err := fmt.Fprintln(w, indented.String())
		return err
	}
	// A tree of nodes keeps the order of the keys.
	var tree yaml.Node
	if err := yaml.Unmarshal(jsonText, &tree); err != nil {
		return err
	}
	useBlockStyle(&tree)
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	if err := encoder.Encode(&tree); err != nil {
		return err
	}
	return encoder.Close()
}

// linesPattern matches a script or a certificate: lines of ASCII whose ends every reader of YAML takes alike.
var linesPattern = regexp.MustCompile(`^[!-~][ -~]*\n([ -~\n]*[!-~]\n?)?$`)

// useBlockStyle keeps the quotes around whatever some reader of YAML could take for something else.
func useBlockStyle(n *yaml.Node) {
	isWord := n.Value != "" && (unicode.IsLetter(rune(n.Value[0])) || n.Value[0] == '/') && !strings.ContainsFunc(n.Value, unicode.IsControl)
	if n.Tag != "!!str" || isWord && !slices.Contains([]string{"y", "n", "yes", "no", "on", "off"}, strings.ToLower(n.Value)) {
		n.Style = 0
	}
	if n.Tag == "!!str" && linesPattern.MatchString(n.Value) {
		n.Style = yaml.LiteralStyle
	}
	for _, child := range n.Content {
		useBlockStyle(child)
	}
}

// note writes what is not the result, to stderr.
func note(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintln(cmd.ErrOrStderr(), printableLines(fmt.Sprintf(format, args...)))
}

func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = terminal.Printable(line)
	}
	return strings.Join(lines, "\n")
}

// table is rows in aligned columns. A row of one cell stands outside them.
type table struct {
	rows [][]string
	// stateColumn is the 1-based column to colour, or 0.
	stateColumn int
}

func (t *table) add(cells ...string) {
	for i, cell := range cells {
		if cells[i] = terminal.Printable(cell); cell == "" && len(cells) > 1 {
			cells[i] = "-"
		}
	}
	t.rows = append(t.rows, cells)
}

func (t *table) write(w io.Writer) error {
	_, err := lipgloss.Fprint(w, t.render()) // drops the colours unless w is a terminal that wants them
	return err
}

func (t *table) render() string {
	widths := map[int]int{}
	for _, row := range t.rows {
		for i, cell := range row[:len(row)-1] {
			widths[i] = max(widths[i], lipgloss.Width(cell))
		}
	}
	var text strings.Builder
	for _, row := range t.rows {
		for i, cell := range row {
			padding := "\n"
			if i < len(row)-1 {
				padding = strings.Repeat(" ", widths[i]-lipgloss.Width(cell)+2)
			}
			if i+1 == t.stateColumn {
				cell = colour(rest.State(cell))
			}
			text.WriteString(cell + padding)
		}
	}
	return text.String()
}

func colour(state rest.State) string {
	style := lipgloss.NewStyle()
	switch state {
	case rest.Synced, rest.Unaffected, rest.Online, rest.State(rest.RolloutCompleted):
		style = style.Foreground(lipgloss.Green)
	case rest.Pending, rest.Superseded, rest.Unknown:
		style = style.Foreground(lipgloss.Yellow)
	case rest.Rejected, rest.Pinned, rest.Held, rest.Offline, rest.Stalled, rest.Halted:
		style = style.Foreground(lipgloss.Red)
	}
	return style.Render(string(state))
}

// age is the time since then in its largest unit, or "" for the zero time.
func age(then time.Time) string {
	switch elapsed := max(time.Since(then), 0); {
	case then.IsZero():
		return ""
	case elapsed < 2*time.Minute:
		return fmt.Sprintf("%ds", elapsed/time.Second)
	case elapsed < 2*time.Hour:
		return fmt.Sprintf("%dm", elapsed/time.Minute)
	case elapsed < 48*time.Hour:
		return fmt.Sprintf("%dh", elapsed/time.Hour)
	default:
		return fmt.Sprintf("%dd", elapsed/(24*time.Hour))
	}
}

func counted(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
