// Package suggest finds the word that someone meant to type.
package suggest

import (
	"strconv"
	"strings"
)

// Nearest returns the candidate closest to word, or "" if none is close. The first wins a tie.
func Nearest(word string, candidates []string) string {
	const maxLength = 100 // comparing costs the product of the lengths
	word = fold(word)
	if word == "" || len(word) > maxLength {
		return ""
	}
	limit := min(3, max(1, len(word)/3))
	best := ""
	bestCost := limit + 2
	for _, candidate := range candidates {
		folded := fold(candidate)
		cost := bestCost
		if max(len(word)-len(folded), len(folded)-len(word)) <= limit {
			if d := distance(word, folded); d <= limit {
				cost = d
			}
		}
		if min(len(word), len(folded)) >= 3 && (strings.Contains(folded, word) || strings.Contains(word, folded)) {
			cost = min(cost, limit+1)
		}
		if cost < bestCost {
			best, bestCost = candidate, cost
		}
	}
	return best
}

// Hint returns `; did you mean "x"?` to end an error message with, or "" if no candidate is close.
func Hint(word string, candidates []string) string {
	if nearest := Nearest(word, candidates); nearest != "" {
		return "; did you mean " + strconv.Quote(nearest) + "?"
	}
	return ""
}

// fold makes pathPrefix, path-prefix and path_prefix the same word.
func fold(word string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' {
			return -1
		}
		return r
	}, strings.ToLower(word))
}

// distance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func distance(a, b string) int {
	// The last three rows of the table of distances between prefixes.
	older := make([]int, len(b)+1)
	above := make([]int, len(b)+1)
	row := make([]int, len(b)+1)
	for j := range above {
		above[j] = j
	}
	for i := range len(a) {
		row[0] = i + 1
		for j := range len(b) {
			cost := min(above[j], above[j+1], row[j]) + 1
			if a[i] == b[j] {
				cost = above[j]
			} else if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				cost = min(cost, older[j-1]+1)
			}
			row[j+1] = cost
		}
		spare := older
		older = above
		above = row
		row = spare
	}
	return above[len(b)]
}
