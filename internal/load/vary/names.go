package vary

import (
	"maps"
	"slices"
	"strings"
)

// Names are what the placeholders of some texts ask for, in lower case. They show which row of a CSV
// file is its header. A name is true if only a column can supply it.
type Names map[string]bool

// Add notes the placeholders of a text.
func (n Names) Add(text string, place Place) {
	for _, match := range findPlaceholders(text) {
		name := strings.ToLower(nameOf(text[match[0]:match[1]], place))
		word, rest, _ := strings.Cut(name, " ")
		needsColumn := word != "raw" && !slices.Contains(builtIn, word)
		n[name] = n[name] || needsColumn
		if word == "raw" {
			n[strings.TrimSpace(rest)] = true
		}
	}
}

func (n Names) has(column string) bool {
	_, found := n[strings.ToLower(column)]
	return found && column != ""
}

// firstColumn returns a name that needs a column, or "".
func (n Names) firstColumn() string {
	for _, name := range slices.Sorted(maps.Keys(n)) {
		if n[name] {
			return name
		}
	}
	return ""
}
