package config

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/printable"
)

// maxMatchText keeps a name within maxKeySize, with room for its suffixes.
const maxMatchText = 200

// DescribeMatch writes a route's conditions in one line, such as "GET,POST example.com/api/*". It is also
// the name of a route that has none, and so depends on nothing else: not on the route's place in the file,
// nor on the order of its methods. Header values may be secrets, and only leave a short digest.
func DescribeMatch(m Match) string {
	var words []string
	if len(m.Methods) > 0 {
		methods := strings.Split(strings.ToUpper(strings.Join(m.Methods, ",")), ",")
		words = append(words, strings.Join(slices.Sorted(slices.Values(methods)), ","))
	}
	words = append(words, strings.ToLower(m.Host)+describePath(m))
	if len(m.Headers) > 0 {
		words = append(words, "with", strings.Join(slices.Sorted(maps.Keys(m.Headers)), ",")+digest(fmt.Sprintf("%q", m.Headers)))
	}
	if m.Listener != "" {
		words = append(words, "on", m.Listener)
	}
	text := printable.Line(strings.Join(words, " "))
	if len(text) > maxMatchText {
		return strings.ToValidUTF8(text[:maxMatchText], "") + digest(text)
	}
	return text
}

func describePath(m Match) string {
	switch {
	case m.GRPCService != "":
		return "/" + m.GRPCService + "/" + cmp.Or(m.GRPCMethod, "*")
	case m.Path != "":
		return m.Path
	}
	return strings.TrimSuffix(m.PathPrefix, "/") + "/*"
}

// digest is just long enough to tell a few texts apart.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("~%x", sum[:2])
}
