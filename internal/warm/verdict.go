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

// A reading is what a response's headers say of the node that sent it.
type reading struct {
	Verdict
	// header is the one that says so, in lower case, and value its text.
	header, value string
	// hitBehind says that a cache behind the node marked the response as its own hit.
	hitBehind bool
}

// tooNew reports whether only Age tells, and is 0, as it is for a miss and for a copy's first second.
func (r reading) tooNew() bool { return r.header == "age" && r.Verdict == Miss }

// These headers hold a word such as HIT.
var (
	nginxHeaders = []string{"x-cache-status", "x-proxy-cache", "x-fastcgi-cache", "x-nginx-cache"}
	wordHeaders  = append([]string{"x-cache", "cf-cache-status", "x-varnish-cache"}, nginxHeaders...)
)

var (
	hitParameter = pattern.Lazy(`;\s*hit\s*(=\?1\s*)?(;|$)`)
	quoted       = pattern.Lazy(`"[^"]*"`)
	hitWords     = pattern.Lazy(`(?i)(\b|_)((refresh)?hit|stale|updating|revalidated)(\b|_)`)
	missWords    = pattern.Lazy(`(?i)(\b|_)((hit)?miss|(by|hit)?pass|hit-for-(miss|pass)|expired|dynamic|error|none)(\b|_)`)
)

// judge reads a response. A cache passes on the headers of those behind it and adds its own after
// them, so the last header that tells is the node's, whatever its name.
func judge(r *reply) reading {
	node := reading{Verdict: Unknown}
	for _, f := range r.Fields {
		name, value := strings.ToLower(string(f.Name)), string(f.Value)
		verdict := verdictOf(name, value)
		if verdict != Unknown || showsNearerCache(name, value, node) {
			earlier := strings.TrimSuffix(value, last(value))
			hitBehind := node.hitBehind || node.Verdict == Hit || verdictOf(name, strings.TrimSuffix(earlier, ",")) == Hit
			node = reading{verdict, name, value, hitBehind}
		}
	}
	// A Go proxy sorts its headers, so their order shows nothing. Those that cache send Cache-Status.
	if status := r.field("cache-status"); status != "" && node.header != "cache-status" && isSorted(r.Fields) {
		node = reading{verdictOf("cache-status", status), "cache-status", status, node.Verdict == Hit}
	}
	if seconds := age(r); node.Verdict == Unknown && seconds >= 0 {
		node.header, node.Verdict = "age", Miss
		if seconds > 0 {
			node.Verdict = Hit
		}
	}
	return node
}

// isSorted leaves out the headers that net/http writes after the sorted ones.
func isSorted(fields []message.Field) bool {
	var names []string
	for _, f := range fields {
		if name := string(f.Name); name != "Date" && name != "Content-Length" && name != "Content-Type" {
			names = append(names, name)
		}
	}
	return slices.IsSorted(names)
}

// showsNearerCache finds a Varnish whose X-Varnish was removed, after the header of a cache behind it.
// Varnish adds X-Varnish, Age and Via in that order, and nginx adds its header after any Age.
func showsNearerCache(name, value string, before reading) bool {
	switch name {
	case "via":
		return strings.Contains(last(value), "(Varnish/") && before.header != "x-varnish"
	case "age":
		return slices.Contains(nginxHeaders, before.header)
	}
	return false
}

func verdictOf(name, value string) Verdict {
	switch {
	case strings.TrimSpace(value) == "":
	case name == "cache-status": // RFC 9211
		return hitIf(hitParameter().MatchString(last(quoted().ReplaceAllString(value, `""`))))
	case name == "x-varnish": // a hit also names the request that fetched
		return hitIf(len(strings.Fields(last(value))) > 1)
	case slices.Contains(wordHeaders, name):
		// The first word that tells decides: "MISS from hit.example" holds both.
		for word := range strings.FieldsSeq(last(value)) {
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

func last(list string) string { return list[strings.LastIndexByte(list, ',')+1:] }

// age is negative for a response that has none.
func age(r *reply) int64 {
	seconds, err := strconv.ParseInt(strings.TrimSpace(last(r.field("age"))), 10, 32)
	if err != nil {
		return -1
	}
	return seconds
}

// lists reports whether a header such as Vary has a member, which is given in lower case.
func (r *reply) lists(name, member string) bool {
	for given := range strings.SplitSeq(strings.ToLower(r.field(name)), ",") {
		if strings.TrimSpace(given) == member {
			return true
		}
	}
	return false
}

func (r *reply) isFromNginx() bool {
	server := strings.ToLower(r.field("server"))
	return strings.HasPrefix(server, "nginx") || strings.HasPrefix(server, "openresty")
}

// whyUncacheable finds what in a response keeps shared caches from storing it (RFC 9111 §3), or most of them.
func whyUncacheable(r *reply) string {
	for _, directive := range []string{"no-store", "private", "no-cache", "s-maxage=0"} {
		if r.lists("cache-control", directive) {
			return "Cache-Control: " + directive
		}
	}
	switch {
	case r.field("set-cookie") != "":
		return "the response has Set-Cookie"
	case r.lists("vary", "*"):
		return "Vary: *"
	case r.lists("cache-control", "max-age=0") && !strings.Contains(r.field("cache-control"), "s-maxage"):
		return "Cache-Control: max-age=0"
	case r.Status >= 400:
		return statusError(r.Status).Error()
	}
	return ""
}
