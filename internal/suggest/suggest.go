// Package suggest finds what a misspelt word was meant to be.
package suggest

import (
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// No name is this long, and the distance costs the product of the lengths.
const maxWordLength = 128

// Closest returns the candidate nearest to word, or "" if none is near.
func Closest(word string, candidates []string) string {
	if len(word) > maxWordLength {
		return ""
	}
	best, limit := "", min(len(word)/3+1, 3)+1
	for _, candidate := range candidates {
		if distance := distanceBetween(strings.ToLower(word), strings.ToLower(candidate)); distance < limit {
			best, limit = candidate, distance
		}
	}
	return best
}

// distanceBetween counts swapped letters as one slip, not two.
func distanceBetween(a, b string) int {
	distance := levenshtein.ComputeDistance(a, b)
	if distance == 2 && slices.Equal(slices.Sorted(slices.Values([]rune(a))), slices.Sorted(slices.Values([]rune(b)))) {
		return 1
	}
	return distance
}

// Hint returns the end of an error message: the nearest candidate, or else all of them.
func Hint(word string, candidates []string) string {
	if best := Closest(word, candidates); best != "" {
		return "; did you mean " + strconv.Quote(best) + "?"
	}
	if len(candidates) == 0 {
		return ""
	}
	return "; expected one of " + strings.Join(candidates, ", ")
}
