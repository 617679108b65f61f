package envoy

import (
	"regexp/syntax"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kds-mesh/kds/api"
)

// metricAlphabet is all that the name of a metric can hold.
const metricAlphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_:"

type luaFields = map[string]*structpb.Value

func luaTable(fields luaFields) *structpb.Value {
	return structpb.NewStructValue(&structpb.Struct{Fields: fields})
}

func luaList(items []*structpb.Value) *structpb.Value {
	return structpb.NewListValue(&structpb.ListValue{Values: items})
}

// metricMatches spells matches for metrics.lua. The admin port's own filter would
// not do: it sees Envoy's dotted names, and a policy is about those in Prometheus.
func (m *Messages) metricMatches(matches []api.MetricMatch) *structpb.Value {
	var items []*structpb.Value
	for _, match := range matches {
		text, isText := map[string]string{"Contains": match.Match, "Prefix": "\n" + match.Match, "Exact": "\n" + match.Match + "\n"}[match.Type]
		if isText {
			items = append(items, structpb.NewStringValue(text))
			continue
		}
		states, err := automaton(match.Match)
		m.fail(err)
		items = append(items, states)
	}
	return luaList(items)
}

// automaton compiles a regular expression, since Lua has none.
func automaton(pattern string) (*structpb.Value, error) {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return structpb.NewNullValue(), err
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return structpb.NewNullValue(), err
	}
	index := func(i uint32) *structpb.Value { return structpb.NewNumberValue(float64(i + 1)) }
	var states []*structpb.Value
	for _, instruction := range program.Inst {
		state := luaFields{"next": index(instruction.Out)}
		switch instruction.Op {
		case syntax.InstMatch:
			state = luaFields{"final": structpb.NewBoolValue(true)}
		case syntax.InstAlt, syntax.InstAltMatch:
			state["other"] = index(instruction.Arg)
		case syntax.InstEmptyWidth:
			state["needs"] = structpb.NewNumberValue(float64(instruction.Arg))
		case syntax.InstCapture, syntax.InstNop:
		default:
			state["takes"] = structpb.NewStringValue(strings.Map(func(r rune) rune {
				if instruction.MatchRune(r) {
					return r
				}
				return -1
			}, metricAlphabet))
		}
		states = append(states, luaTable(state))
	}
	return luaTable(luaFields{"start": index(uint32(program.Start)), "states": luaList(states)}), nil
}
