package status

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

// failedReload stays on the page until a reload succeeds.
func (v *view) failedReload() page.Verdict {
	if v.now.ReloadError == nil {
		return page.Verdict{}
	}
	return page.Verdict{
		Headline: page.Bad.Of("The last reload failed, and the old configuration goes on"),
		Details:  shortList(strings.Split(v.now.ReloadError.Error(), "\n")),
	}
}

// shortList keeps the first few problems, and clips each.
func shortList(problems []string) []string {
	const maxProblems = 5
	var lines []string
	for _, problem := range problems[:min(len(problems), maxProblems)] {
		lines = append(lines, printable.Clip(problem, maxSentence))
	}
	if len(problems) > maxProblems {
		lines = append(lines, "There are more; fullbore check lists them")
	}
	return lines
}

func (v *view) condition() (badges []page.Text, warnings []string) {
	badges = []page.Text{page.Good.Of("Serving")}
	if !v.ready {
		badges = []page.Text{page.Caution.Of("Draining")}
		warnings = append(warnings, "The gateway is shutting down. /readyz fails, and requests in flight are being finished.")
	}
	if v.now.ReloadError != nil {
		badges = append(badges, page.Bad.Of("Reload failed"))
	}
	for _, problem := range shortList(v.now.Certificates.Problems(v.last.at)) {
		warnings = append(warnings, problem+".")
	}
	if v.certificateExpiresSoon() {
		badges = append(badges, page.Caution.Of("Certificate expires soon"))
	}
	badges = append(badges, v.upstreamBadges()...)
	warnings = append(warnings, v.emptyUpstreams()...)
	if v.now.LogDropped > 0 {
		warnings = append(warnings, "Lines that the access log has dropped: "+figure.Count(v.now.LogDropped)+".")
	}
	if v.now.MessagesDropped > 0 {
		warnings = append(warnings, "Lines that the gateway's own log has dropped: "+figure.Count(v.now.MessagesDropped)+".")
	}
	if dropped := v.now.Spans.Overflowed + v.now.Spans.Failed; dropped > 0 {
		warnings = append(warnings, "Spans that have not reached the collector: "+figure.Count(dropped)+".")
	}
	if m := v.now.Memory; m.Refused > 0 || m.Shed > 0 {
		warnings = append(warnings, fmt.Sprintf("For lack of memory since the start, requests refused: %s; connections and streams cut: %s.",
			figure.Count(m.Refused), figure.Count(m.Shed)))
	}
	return badges, warnings
}

func (v *view) certificateExpiresSoon() bool {
	for _, expiry := range v.now.Certificates.Expiry() {
		if left := expiry.Sub(v.last.at); left > 0 && left < expiresSoon {
			return true
		}
	}
	return false
}

func (v *view) upstreamBadges() (badges []page.Text) {
	var serversOut, upstreamsDown int
	for _, u := range v.now.Upstreams() {
		hasServerUp := false
		for _, s := range u.Servers {
			hasServerUp = hasServerUp || s.State == upstream.Up
			if isOut(s.State) {
				serversOut++
			}
		}
		if !hasServerUp {
			upstreamsDown++
		}
	}
	if serversOut > 0 {
		badges = append(badges, page.Caution.Of("Servers out: "+count(serversOut)))
	}
	if upstreamsDown > 0 {
		badges = append(badges, page.Bad.Of("Upstreams down: "+count(upstreamsDown)))
	}
	return badges
}

// emptyUpstreams is one warning or none.
func (v *view) emptyUpstreams() []string {
	var names []string
	for name, u := range v.now.Upstreams() {
		if len(u.Servers) == 0 {
			names = append(names, name)
		}
	}
	if names == nil {
		return nil
	}
	slices.Sort(names)
	return []string{"Upstreams with no servers, since no name has resolved to an address: " + printable.Clip(strings.Join(names, ", "), maxSentence) + "."}
}
