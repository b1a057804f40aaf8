package config

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/fullbore-go/fullbore/internal/input/units"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// Validate makes the checks of Load on a Config built in Go, and reads the files that it names.
// It adds to c what its includes hold. The error has a line for each problem, led by the path of its key.
func (c *Config) Validate() error {
	if err := c.addIncludes(); err != nil {
		return err
	}
	// Most configurations are valid, and a pass that builds no paths shows that in a fraction of the time.
	r := newReport(nil)
	c.check(r, yamlfile.Untracked)
	if !r.Failed() {
		return nil
	}
	r.Report = yamlfile.NewReport(nil)
	c.check(r, yamlfile.Root)
	return r.Err()
}

// ValidatePorts is Validate for the listeners and the admin port alone, for a server that forwards nothing.
func ValidatePorts(c *Config) error {
	r := newReport(nil)
	c.checkListeners(r)
	return r.Err()
}

// minMemory is about three times what an idle gateway takes.
const minMemory units.Size = 64 << 20

// check builds the paths of routes and upstreams from root, which is yamlfile.Root or yamlfile.Untracked.
func (c *Config) check(r *report, root yamlfile.Path) {
	if r.IsUnread(yamlfile.Root) {
		return
	}
	yamlfile.CheckValues(r.Report, c, root)
	c = c.checkGroups(r, root.Key("routes"))
	c.RequestBuffer.check(r)
	c.Cache.check(r)
	if c.MaxMemory > 0 && c.MaxMemory < minMemory {
		r.Addf("max_memory", "%v leaves no room for traffic; give at least %v", c.MaxMemory, minMemory)
	}
	c.checkListeners(r)
	c.Tracing.check(r)
	upstreams := c.upstreamNames()
	for _, name := range upstreams {
		at := root.Key("upstreams").Key(name)
		checkName(r, at, name)
		c.Upstreams[name].check(r, at, name)
		c.checkAdminIsNoServer(r, name)
	}
	c.checkRoutes(r, root.Key("routes"), upstreams)
	c.checkRelays(r, root.Key("upstreams"), upstreams)
	c.checkRelayLoops(r)
	c.checkAutoLimits(r, upstreams)
}

func (c *Config) upstreamNames() []string { return sortedNames(c.Upstreams) }

// sortedNames gives problems a fixed order. Most maps of a route are empty, and cost nothing here.
func sortedNames[V any](m map[string]V) []string {
	if len(m) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}

// checkName guards the names that appear in metrics, logs and headers.
func checkName(r *report, at yamlfile.Path, name string) {
	if name == "" || len(name) > yamlfile.MaxKeySize || strings.ContainsFunc(name, func(c rune) bool {
		return !unicode.IsPrint(c) || c == unicode.ReplacementChar
	}) {
		r.Addf(at, "a name must be 1 to %d bytes of printable text", yamlfile.MaxKeySize)
	}
}

// checkNames checks the optional name of each item in a list.
func checkNames(r *report, list yamlfile.Path, what string, count int, nameOf func(i int) string) {
	first := make(map[string]int, count)
	for i := range count {
		name := nameOf(i)
		if name == "" {
			continue
		}
		at := list.Index(i).Key("name")
		checkName(r, at, name)
		if other, taken := first[name]; taken {
			r.Addf(at, "%s %d has the name %q, as does %s %d", what, i+1, name, what, other+1)
		} else {
			first[name] = i
		}
	}
}
