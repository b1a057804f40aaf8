package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// DescribeMatch writes a route's conditions in one line, such as "GET,POST example.com/api/*". It leaves
// out the values of headers, which may be secrets.
func DescribeMatch(m Match) string {
	var words []string
	if len(m.Methods) > 0 {
		words = append(words, strings.Join(sortedMethods(m), ","))
	}
	words = append(words, m.Host+describePath(m))
	if len(m.Headers) > 0 {
		words = append(words, "with", strings.Join(slices.Sorted(maps.Keys(m.Headers)), ","))
	}
	if m.Listener != "" {
		words = append(words, "on", m.Listener)
	}
	return strings.Join(words, " ")
}

func sortedMethods(m Match) []string {
	var methods []string
	for _, method := range m.Methods {
		methods = append(methods, strings.ToUpper(method))
	}
	slices.Sort(methods)
	return methods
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
