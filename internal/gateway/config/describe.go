package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// DescribeMatch writes a route's conditions in one line, such as "GET,POST example.com/api/*". It leaves
// out the values of headers, parameters and cookies, which may be secrets.
func DescribeMatch(m Match) string {
	var words []string
	if len(m.Methods) > 0 {
		words = append(words, strings.Join(sortedMethods(m), ","))
	}
	words = append(words, describeHosts(m)+describePath(m))
	if m.PathRegex != "" {
		words = append(words, "~", m.PathRegex)
	}
	if len(m.Headers) > 0 {
		words = append(words, "with", strings.Join(sortedNames(m.Headers), ","))
	}
	if len(m.Query) > 0 {
		words = append(words, "query", strings.Join(sortedNames(m.Query), ","))
	}
	if len(m.Cookies) > 0 {
		words = append(words, "cookie", strings.Join(sortedNames(m.Cookies), ","))
	}
	if m.Listener != "" {
		words = append(words, "on", m.Listener)
	}
	return strings.Join(words, " ")
}

func describeHosts(m Match) string {
	const maxListed = 3
	if len(m.Hosts) > maxListed {
		return fmt.Sprintf("%s,(%d more)", strings.Join(m.Hosts[:maxListed], ","), len(m.Hosts)-maxListed)
	}
	return m.Host + strings.Join(m.Hosts, ",")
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
