package main

import (
	"cmp"
	"debug/buildinfo"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// A notebook gathers the figures of a run, and writes them as Markdown.
type notebook struct {
	machine     machine
	settings    settings
	programs    []string // paths
	comparisons []comparison
	readings    []reading
	failures    []string
}

// A comparison is fullbore's cost beside its peers'.
type comparison struct {
	scenario scenario
	ours     series
	peers    []series
	bar      float64
}

// A reading is a figure that stands alone. One without a bar cannot miss.
type reading struct {
	scenario, what, measured, bar string
	missed                        bool
}

// note records a reading that has no bar.
func (r *rig) note(what, measured string) {
	r.book.readings = append(r.book.readings, reading{scenario: r.scenario.name, what: what, measured: measured})
}

// noteUnder records a reading that must stay under a bar.
func (r *rig) noteUnder(what string, measured, bar float64, format func(float64) string) {
	r.book.readings = append(r.book.readings, reading{r.scenario.name, what, format(measured), "under " + format(bar), measured >= bar})
}

// noteAtLeast records the rounds' ratios, whose median must reach a bar.
func (r *rig) noteAtLeast(what string, ratios []float64, bar float64) {
	measured := fmt.Sprintf("%s (%.2f to %.2f)", times(median(ratios)), slices.Min(ratios), slices.Max(ratios))
	r.book.readings = append(r.book.readings, reading{r.scenario.name, what, measured, fmt.Sprintf("%gx", bar), median(ratios) < bar})
}

func (b *notebook) noteProgram(path string) {
	if !slices.Contains(b.programs, path) && !strings.HasPrefix(path, "/proc/") {
		b.programs = append(b.programs, path)
	}
}

func (c comparison) bestPeer() series {
	return slices.MinFunc(c.peers, func(a, b series) int { return cmp.Compare(median(a.costs), median(b.costs)) })
}

func (c comparison) missed() bool { return median(c.bestPeer().over(c.ours)) < c.bar }

func (b *notebook) allHeld() bool {
	return len(b.failures) == 0 && !slices.ContainsFunc(b.comparisons, comparison.missed) &&
		!slices.ContainsFunc(b.readings, func(r reading) bool { return r.missed })
}

func (b *notebook) markdown() string {
	var versions []string
	for _, path := range b.programs {
		versions = append(versions, b.version(path))
	}
	slices.Sort(versions)
	s, out := b.settings, new(strings.Builder)
	fmt.Fprintf(out, "- Machine: %s\n- Programs: %s\n", b.machine.description, strings.Join(versions, ", "))
	fmt.Fprintf(out, "- Settings: rounds %d, HTTP/1.1 connections %d, small reply %v, request headers %d\n", s.rounds, s.connections, s.reply, len(s.headers))
	if len(b.comparisons) > 0 {
		out.WriteString("\nMicroseconds of CPU for a request, unless the row says otherwise. The ratio is the best peer's cost over fullbore's:\nthe median of the rounds, then their range.\n")
		writeHeading(out, "scenario", "work", "fullbore", "peers", "ratio", "bar")
	}
	for _, c := range b.comparisons {
		writeRow(out, c.cells()...)
	}
	if len(b.readings) > 0 {
		writeHeading(out, "scenario", "figure", "measured", "bar")
	}
	for _, r := range b.readings {
		writeRow(out, r.scenario, r.what, r.measured, verdict(r.bar, r.missed))
	}
	for _, failure := range b.failures {
		fmt.Fprintf(out, "\nNot measured:\n\n    %s\n", strings.ReplaceAll(strings.TrimSpace(failure), "\n", "\n    "))
	}
	return out.String()
}

func (c comparison) cells() []string {
	var peers []string
	for _, peer := range c.peers {
		peers = append(peers, peer.name+" "+figure.Number(median(peer.costs)))
	}
	best := c.bestPeer()
	ratios := best.over(c.ours)
	return []string{
		c.scenario.name, c.scenario.about, figure.Number(median(c.ours.costs)), strings.Join(peers, ", "),
		fmt.Sprintf("%s %s (%.2f to %.2f)", times(median(ratios)), best.name, slices.Min(ratios), slices.Max(ratios)),
		verdict(fmt.Sprintf("%gx", c.bar), c.missed()),
	}
}

func times(ratio float64) string { return fmt.Sprintf("%.2fx", ratio) }

func verdict(bar string, missed bool) string {
	if missed {
		return bar + ", **missed**"
	}
	return bar
}

func writeHeading(out *strings.Builder, names ...string) {
	out.WriteString("\n")
	writeRow(out, names...)
	out.WriteString(strings.Repeat("|---", len(names)) + "|\n")
}

func writeRow(out *strings.Builder, cells ...string) {
	fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
}

var versionNumber = regexp.MustCompile(`\d+\.\d+(\.\d+)?`)

func (b *notebook) version(path string) string {
	name := filepath.Base(path)
	if path == b.settings.fullbore {
		name = "fullbore"
	}
	if built, err := buildinfo.ReadFile(path); err == nil && peerKinds[name].start == nil {
		return fmt.Sprintf("%s %s with %s", name, strings.Trim(built.Main.Version, "()"), built.GoVersion)
	}
	return strings.TrimSpace(name + " " + statedVersion(path))
}

func statedVersion(path string) string {
	flag := "--version"
	switch filepath.Base(path) {
	case "nginx", "haproxy":
		flag = "-v"
	case "varnishd":
		flag = "-V"
	case "caddy", "traefik":
		flag = "version"
	}
	said, _ := exec.Command(path, flag).CombinedOutput() // wrk says it and fails
	return versionNumber.FindString(string(said))
}
