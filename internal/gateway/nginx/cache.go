package nginx

import (
	"slices"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/pattern"
	"github.com/fullbore-go/fullbore/internal/gateway/nginx/conf"
)

const (
	// keyVariables are those whose values the gateway's key holds too.
	keyVariables = "scheme host http_host proxy_host server_name server_port request_method request_uri uri document_uri args is_args query_string arg_*"
	// bypassVariables are those that the cache heeds by itself.
	bypassVariables = "http_upgrade http_pragma http_cache_control"
)

var variableUse = pattern.Lazy(`\$\{?(\w+)`)

// cache carries over proxy_cache, unless nginx kept some clients' responses apart in a way that the gateway would not.
func (r *request) cache() *cacheSettings {
	d := r.scope.find("proxy_cache")
	switch {
	case d == nil || d.Args[0] == "off":
		return nil
	case strings.Contains(d.Args[0], "$"):
		r.lose(d, "responses are not cached, since a variable chooses the cache")
		return nil
	case !r.scope.isOn("proxy_buffering", true): // then nginx caches nothing either
		return nil
	}
	isSafe := r.usesOnly(keyVariables, "the key cannot hold it; have the server send Vary", "proxy_cache_key")
	for _, name := range []string{"proxy_cache_bypass", "proxy_no_cache"} {
		isSafe = r.usesOnly(bypassVariables, "no request can be exempt by it; give those a route without cache", name) && isSafe
	}
	if !isSafe {
		return nil
	}
	r.reportCacheLosses()
	settings := new(cacheSettings)
	if ttl := r.defaultTTL(); ttl > 0 {
		settings.DefaultTTL = formatTime(ttl)
	}
	return settings
}

// usesOnly reports whether a directive names no variables but the known ones, and no fixed value that switches it on.
func (r *request) usesOnly(known, advice, name string) bool {
	for _, d := range r.scope.all(name) {
		for _, arg := range d.Args {
			uses := variableUse().FindAllStringSubmatch(arg, -1)
			i := slices.IndexFunc(uses, func(use []string) bool { return !matchesAny(known, strings.ToLower(use[1])) })
			if i >= 0 || uses == nil && arg != "" && arg != "0" {
				if i >= 0 {
					arg = "$" + uses[i][1]
				}
				r.lose(d, "responses are not cached because of %s: %s", arg, advice)
				return false
			}
		}
	}
	return true
}

func (r *request) reportCacheLosses() {
	for _, loss := range []struct{ name, harmless, reason string }{
		{"proxy_cache_use_stale", "off", "a stale response is served only if the server sends stale-if-error or stale-while-revalidate"},
		{"proxy_cache_methods", "get head", "only GET and HEAD are cached"},
		{"proxy_cache_purge", "off", "list who may send PURGE in cache.purge_from"},
		{"proxy_ignore_headers", "x-accel-*", "the cache always obeys Cache-Control, Expires, Set-Cookie and Vary"},
	} {
		for _, d := range r.scope.all(loss.name) {
			if slices.ContainsFunc(d.Args, func(arg string) bool { return !matchesAny(loss.harmless, strings.ToLower(arg)) }) {
				r.lose(d, "%s", loss.reason)
			}
		}
	}
}

// defaultTTL is the time that proxy_cache_valid gives a 200. As in nginx, the first rule for a status counts.
func (r *request) defaultTTL() time.Duration {
	var ttl time.Duration
	var found bool
	times := map[*conf.Directive]time.Duration{}
	for _, d := range r.scope.all("proxy_cache_valid") {
		statuses, text := d.Args[:len(d.Args)-1], d.Args[len(d.Args)-1]
		duration, ok := parseTime(text)
		if !ok {
			r.lose(d, "this is not a time such as 10m")
			continue
		}
		times[d] = duration
		if !found && (len(statuses) == 0 || slices.Contains(statuses, "200") || slices.Contains(statuses, "any")) {
			ttl, found = duration, true
		}
	}
	for d, duration := range times {
		if duration != ttl {
			r.lose(d, "default_ttl is one time for all statuses, and has that of 200")
		}
	}
	return ttl
}
