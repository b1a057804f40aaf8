package warm

import (
	"slices"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/pattern"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// A Verdict is whether a response came from the cache.
type Verdict string

// The verdicts.
const (
	Hit     Verdict = "hit"
	Miss    Verdict = "miss"
	Unknown Verdict = "unknown"
)

// A cacheReport is what a response's headers say of the node that sent it.
type cacheReport struct {
	Verdict
	// header is the lower-case name of the header that gave the verdict, and value its text.
	header, value string
	// upstreamHit says that a cache behind the node marked the response as its own hit.
	upstreamHit bool
}

// hasOnlyZeroAge reports whether the only evidence is an Age of 0, which a miss and a copy's first second share.
func (r cacheReport) hasOnlyZeroAge() bool { return r.header == "age" && r.Verdict == Miss }

// gatewayReason is why a fullbore gateway says that it did not store the response, or empty.
func (r cacheReport) gatewayReason() string {
	match := gatewayDetail().FindStringSubmatch(lastMember(r.value))
	if r.header != "cache-status" || match == nil {
		return ""
	}
	return match[1]
}

// These headers hold a word such as HIT.
var (
	nginxHeaders      = []string{"x-cache-status", "x-proxy-cache", "x-fastcgi-cache", "x-nginx-cache"}
	statusWordHeaders = append([]string{"x-cache", "cf-cache-status", "x-varnish-cache"}, nginxHeaders...)
)

var (
	hitParameter    = pattern.Lazy(`;\s*hit\s*(=\?1\s*)?(;|$)`)
	storedParameter = pattern.Lazy(`;\s*stored\s*(=\?1\s*)?(;|$)`)
	gatewayDetail   = pattern.Lazy(`^\s*fullbore;.*\bdetail=(\w+)`)
	quoted          = pattern.Lazy(`"[^"]*"`)
	hitWords        = pattern.Lazy(`(?i)(\b|_)((refresh)?hit|stale|updating|revalidated)(\b|_)`)
	missWords       = pattern.Lazy(`(?i)(\b|_)((hit)?miss|(by|hit)?pass|hit-for-(miss|pass)|expired|dynamic|error|none)(\b|_)`)
)

// readCacheReport finds the node's verdict. A cache passes on the headers of those behind it and adds its own
// after them, so the last header with a verdict is the node's, whatever its name.
func readCacheReport(r *response) cacheReport {
	report := cacheReport{Verdict: Unknown}
	for _, f := range r.Fields {
		name := strings.ToLower(string(f.Name))
		value := string(f.Value)
		verdict := verdictOf(name, value)
		if verdict == Unknown && !showsNearerCache(name, value, report) {
			continue
		}
		upstreamHit := report.upstreamHit || report.Verdict == Hit || verdictOf(name, withoutLastMember(value)) == Hit
		report = cacheReport{Verdict: verdict, header: name, value: value, upstreamHit: upstreamHit}
	}
	// A Go proxy sorts its headers, so their order shows nothing. Those that cache send Cache-Status.
	status := r.header("cache-status")
	if status != "" && report.header != "cache-status" && isSorted(r.Fields) {
		report = cacheReport{Verdict: verdictOf("cache-status", status), header: "cache-status", value: status, upstreamHit: report.Verdict == Hit}
	}
	seconds := age(r)
	if report.Verdict == Unknown && seconds >= 0 {
		report.header = "age"
		report.Verdict = hitIf(seconds > 0)
	}
	return report
}

// isSorted leaves out the headers that net/http writes after the sorted ones.
func isSorted(fields []message.Field) bool {
	var names []string
	for _, f := range fields {
		name := string(f.Name)
		if name != "Date" && name != "Content-Length" && name != "Content-Type" {
			names = append(names, name)
		}
	}
	return slices.IsSorted(names)
}

// showsNearerCache finds a Varnish whose X-Varnish was removed, after the header of a cache behind it.
// Varnish adds X-Varnish, Age and Via in that order, and nginx adds its header after any Age.
func showsNearerCache(name, value string, before cacheReport) bool {
	switch name {
	case "via":
		return strings.Contains(lastMember(value), "(Varnish/") && before.header != "x-varnish"
	case "age":
		return slices.Contains(nginxHeaders, before.header)
	}
	return false
}

func verdictOf(name, value string) Verdict {
	switch {
	case strings.TrimSpace(value) == "":
		return Unknown
	case name == "cache-status": // RFC 9211
		return hitIf(hitParameter().MatchString(lastMember(quoted().ReplaceAllString(value, `""`))))
	case name == "x-varnish": // a hit also has the number of the request that stored the copy
		return hitIf(len(strings.Fields(lastMember(value))) > 1)
	case slices.Contains(statusWordHeaders, name):
		// The first word with a verdict decides: "MISS from hit.example" holds both.
		for word := range strings.FieldsSeq(lastMember(value)) {
			if missWords().MatchString(word) {
				return Miss
			}
			if hitWords().MatchString(word) {
				return Hit
			}
		}
	}
	return Unknown
}

func hitIf(hit bool) Verdict {
	if hit {
		return Hit
	}
	return Miss
}

func lastMember(list string) string { return list[strings.LastIndexByte(list, ',')+1:] }

func withoutLastMember(list string) string { return list[:max(strings.LastIndexByte(list, ','), 0)] }

// age is negative for a response that has none.
func age(r *response) int64 {
	seconds, err := strconv.ParseInt(strings.TrimSpace(lastMember(r.header("age"))), 10, 32)
	if err != nil {
		return -1
	}
	return seconds
}

// whyUncacheable finds what in a response keeps shared caches from storing it (RFC 9111 §3), or most of them.
func whyUncacheable(r *response) string {
	if r.Status < 400 && storedParameter().MatchString(lastMember(r.header("cache-status"))) {
		return ""
	}
	for _, directive := range []string{"no-store", "private", "no-cache", "s-maxage=0"} {
		if r.lists("cache-control", directive) {
			return "Cache-Control: " + directive
		}
	}
	switch {
	case r.header("set-cookie") != "":
		return "the response has Set-Cookie"
	case r.lists("vary", "*"):
		return "Vary: *"
	case r.lists("cache-control", "max-age=0") && !strings.Contains(r.header("cache-control"), "s-maxage"):
		return "Cache-Control: max-age=0"
	case r.Status >= 400:
		return statusError(r.Status).Error()
	}
	return ""
}
