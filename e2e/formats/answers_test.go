package formats_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/kds-mesh/kds/e2e/internal/testbed"
)

// answers are bodies by the path of a GET.
type answers map[string]string

func ask(process *plane, path string) string {
	GinkgoHelper()
	body, err := testbed.Fetch(process.URL + path)
	Expect(err).NotTo(HaveOccurred(), path)
	return body
}

// lostBy lists what a process no longer says, but for the facts that match a pattern.
func (a answers) lostBy(process *plane, unstable *regexp.Regexp) (lost []string) {
	GinkgoHelper()
	for path, body := range a {
		lost = append(lost, lostFacts(path, body, ask(process, path))...)
	}
	slices.Sort(lost)
	return slices.DeleteFunc(lost, unstable.MatchString)
}

// lostFacts lets a later build say more, as long as its lists are as long.
func lostFacts(path, then, now string) []string {
	stated := map[string]bool{}
	for _, fact := range factsOf(path, now) {
		stated[fact] = true
	}
	return slices.DeleteFunc(factsOf(path, then), func(fact string) bool { return stated[fact] })
}

// factsOf has a line for each value in a JSON text. Any other text is one fact.
func factsOf(path, text string) (facts []string) {
	var object map[string]json.RawMessage
	var list []json.RawMessage
	switch text = strings.TrimSpace(text); {
	case strings.HasPrefix(text, "{") && json.Unmarshal([]byte(text), &object) == nil:
		for key, value := range object {
			facts = append(facts, factsOf(path+"."+key, string(value))...)
		}
	case strings.HasPrefix(text, "[") && json.Unmarshal([]byte(text), &list) == nil:
		facts = append(facts, fmt.Sprintf("%s has %d", path, len(list)))
		for i, value := range list {
			facts = append(facts, factsOf(fmt.Sprintf("%s[%d]", path, i), string(value))...)
		}
	default:
		facts = append(facts, path+" = "+text)
	}
	return facts
}

var _ = DescribeTable("an answer", func(now string, lost ...string) {
	Expect(lostFacts("/", `{"a": [{"b": 1}], "c": "x"}`, now)).To(ConsistOf(lost))
},
	Entry("may gain a field", `{"c": "x", "a": [{"b": 1, "new": 2}]}`),
	Entry("may not lose one", `{"a": [{"b": 1}]}`, `/.c = "x"`),
	Entry("may not change a value", `{"a": [{"b": 2}], "c": "x"}`, `/.a[0].b = 1`),
	Entry("may not gain an item", `{"a": [{"b": 1}, {}], "c": "x"}`, `/.a has 1`),
)
