package warm

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/pattern"
	"github.com/fullbore-go/fullbore/internal/wait"
)

const (
	// storeLag gives a cache time to store what it has just sent.
	storeLag = 150 * time.Millisecond
	// ageTick is the wait after which a stored copy's Age cannot be 0.
	ageTick = 1100 * time.Millisecond
)

// A Verdict is whether a reply came from the cache.
type Verdict string

// The verdicts.
const (
	Hit     Verdict = "hit"
	Miss    Verdict = "miss"
	Unknown Verdict = "unknown"
	tooNew  Verdict = "too new" // only Age tells, and it is 0
)

var errUntold = errors.New("cannot verify: the cache does not tell hits from misses; have it send Cache-Status or X-Cache")

// look fetches the URL again.
func (w *worker) look(r *Result) (Verdict, error) {
	if err := w.fetch(http.MethodGet, r.fetched, r.variant); err != nil {
		return Unknown, fmt.Errorf("verifying: %w", err)
	}
	return judge(&w.reply), nil
}

func (w *worker) verifyCached(r *Result) error {
	verdict, err := w.look(r)
	if lag, again := map[Verdict]time.Duration{Miss: storeLag, tooNew: ageTick}[verdict]; again && whyUncacheable(&w.reply) == "" {
		wait.For(w.run.ctx, lag)
		verdict, err = w.look(r)
	}
	why := whyUncacheable(&w.reply)
	switch {
	case err != nil:
		return err
	case verdict == Hit:
		r.Cache = Hit
		return nil
	case verdict == Unknown && why == "":
		r.Cache = Unknown
		return errUntold
	}
	r.Cache = Miss
	return errors.New("not cached: " + cmp.Or(why, "the cache missed again, and the reply shows no reason"))
}

// verifyGone can see only the first reply after the purge, since that one fills the cache again.
func (w *worker) verifyGone(r *Result) error {
	verdict, err := w.look(r)
	switch {
	case err != nil:
		return err
	case verdict == Hit:
		r.Cache = Hit
		return errors.New("the old copy is still served; the cache may have passed the purge on to the origin")
	case time.Duration(age(&w.reply))*time.Second > time.Since(w.run.began)+ageTick:
		// Only a copy older than the run: another node's verifying may have stored a new one there.
		r.Cache = Hit
		return errors.New("the old copy is still served, by a cache behind this node; purge that one first")
	case verdict == Unknown && whyUncacheable(&w.reply) == "" && w.reply.Status < 400:
		// Some caches mark only their hits. If this one marks the next reply, the last was a miss.
		if verdict, err = w.look(r); err == nil && verdict == Unknown {
			r.Cache, err = Unknown, errUntold
		}
		if err != nil {
			return err
		}
	}
	r.Cache = Miss
	return nil
}

var (
	hitParameter = pattern.Lazy(`;\s*hit\s*(=\?1\s*)?(;|$)`)
	quoted       = pattern.Lazy(`"[^"]*"`)
	hitWords     = pattern.Lazy(`(?i)(\b|_)((refresh)?hit|stale|updating|revalidated)(\b|_)`)
	missWords    = pattern.Lazy(`(?i)(\b|_)((hit)?miss|(by|hit)?pass|expired|dynamic|error|none)(\b|_)`)
)

// judge reads a reply. Where several caches have spoken, the last is the node itself.
func judge(r *reply) Verdict {
	if status := r.field("cache-status"); status != "" { // RFC 9211
		if hitParameter().MatchString(last(quoted().ReplaceAllString(status, `""`))) {
			return Hit
		}
		return Miss
	}
	for _, name := range []string{"x-cache-status", "cf-cache-status", "x-cache"} {
		// The first word that tells decides: "MISS from hit.example" holds both.
		for word := range strings.FieldsSeq(last(r.field(name))) {
			if missWords().MatchString(word) {
				return Miss
			} else if hitWords().MatchString(word) {
				return Hit
			}
		}
	}
	if ids := strings.Fields(last(r.field("x-varnish"))); len(ids) > 0 { // a hit also names the request that fetched
		return map[bool]Verdict{true: Hit, false: Miss}[len(ids) > 1]
	}
	switch seconds := age(r); {
	case seconds < 0:
		return Unknown
	case seconds == 0:
		return tooNew
	}
	return Hit
}

func last(list string) string { return list[strings.LastIndexByte(list, ',')+1:] }

// age is negative for a reply that has none.
func age(r *reply) int64 {
	seconds, err := strconv.ParseInt(strings.TrimSpace(last(r.field("age"))), 10, 32)
	if err != nil {
		return -1
	}
	return seconds
}

// whyUncacheable finds what in a reply keeps shared caches from storing it (RFC 9111 §3), or most of them.
func whyUncacheable(r *reply) string {
	directives := map[string]bool{}
	for directive := range strings.SplitSeq(strings.ToLower(r.field("cache-control")), ",") {
		directives[strings.TrimSpace(directive)] = true
	}
	for _, directive := range []string{"no-store", "private", "no-cache", "s-maxage=0"} {
		if directives[directive] {
			return "Cache-Control: " + directive
		}
	}
	switch {
	case r.field("set-cookie") != "":
		return "the reply has Set-Cookie"
	case strings.Contains(r.field("vary"), "*"):
		return "Vary: *"
	case directives["max-age=0"] && !strings.Contains(r.field("cache-control"), "s-maxage"):
		return "Cache-Control: max-age=0"
	case r.Status >= 400:
		return statusError(r.Status).Error()
	}
	return ""
}
