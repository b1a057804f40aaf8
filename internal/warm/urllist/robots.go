package urllist

import (
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/pattern"
)

var robotsLine = pattern.Lazy(`(?i)^((user-agent|allow|disallow|crawl-delay)\s*:|sitemap\s*:\s*(/|https?://))`)

func isRobotsLine(line string) bool { return robotsLine().MatchString(line) }

// takeRobotsLine reads a line of robots.txt (RFC 9309), of which only Sitemap matters.
func (r *lineReader) takeRobotsLine(line string) error {
	line, _, _ = strings.Cut(line, "#")
	name, value, _ := strings.Cut(line, ":")
	if strings.EqualFold(strings.TrimSpace(name), "sitemap") {
		return r.addSitemap(r.number, value)
	}
	return nil
}
