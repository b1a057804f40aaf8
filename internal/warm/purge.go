package warm

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wait"
)

// maxRepurges is how often a purge is repeated after a hit, which may be a copy that a visitor just stored.
const maxRepurges = 2

// A stale error says that the old copy is still served.
type stale struct{ error }

var (
	errStale       = stale{errors.New("the old copy is still served; the cache may have passed the purge on to the origin")}
	errStaleBehind = stale{errors.New("the old copy is still served, by a cache behind this node; purge that one first")}
	errNeverHits   = untold{errors.New("the page is marked as a miss each time, by the node or by a cache behind it; " +
		"have the node send Cache-Status or X-Cache, and leave out headers that make it pass")}
	errNotStored = untold{errors.New("the pages that were tried are not cached, so they show nothing; --verify tries every URL")}
)

// What a person should know of purges that succeeded.
const (
	warnHitBehind     = "a cache behind this node served a purged page, which may be the old copy; purge that cache first"
	warnEarlierPurges = "the purges before the first that failed were not all checked; run again with --verify"
)

func (w *worker) purge(r *Result) error {
	r.fetched = r.URL
	err := w.sendPurge(r)
	r.Status = w.reply.Status
	if isRedirect(r.Status) {
		r.Redirect = w.reply.field("location")
	}
	if err != nil {
		return err
	}
	r.NotCached = r.Status >= 400
	// Before the next variant is purged: variants may share one copy, which looking stores again.
	switch {
	case w.run.Verify:
		err = w.verifyGone(r)
	case w.run.Sample:
		err = w.proveIfSampled(r)
	}
	if err != nil {
		return err
	}
	return w.purgeOtherEncodings(r)
}

func (w *worker) sendPurge(r *Result) error {
	err := w.fetch(w.run.PurgeMethod, r.URL, r.variant)
	switch status := w.reply.Status; {
	case err != nil:
		return err
	case status/100 == 2, status == http.StatusNotFound, status == http.StatusPreconditionFailed:
		return nil
	case status == http.StatusForbidden, status == http.StatusMethodNotAllowed, status == http.StatusUnauthorized,
		status == http.StatusNotImplemented:
		return fmt.Errorf("%w; check that the cache takes %s, and that its access list has this machine", statusError(status), w.run.PurgeMethod)
	}
	return statusError(w.reply.Status)
}

// verifyGone succeeds only if the node shows that it no longer serves the old copy.
func (w *worker) verifyGone(r *Result) error {
	_, err := w.checkGone(r)
	r.Cache = verdictOfPurge(err)
	return err
}

func verdictOfPurge(err error) Verdict {
	if _, isStale := errors.AsType[stale](err); isStale {
		return Hit
	}
	if err != nil {
		return Unknown
	}
	return Miss
}

// checkGone follows a purge. It wants a miss and then a hit, since a node that says nothing itself
// repeats the "miss" of a cache behind it. It reports whether the node now holds the page.
func (w *worker) checkGone(r *Result) (stored bool, err error) {
	first, err := w.lookForOldCopy(r)
	if err != nil {
		return false, err
	}
	if first.hitBehind {
		w.run.warn(w.node, warnHitBehind)
	}
	switch status := w.reply.Status; {
	case status == http.StatusNotFound, status == http.StatusGone: // the page was removed
		return false, nil
	case status >= 400:
		return false, untold{statusError(status)}
	case first.Verdict == Miss && whyUncacheable(&w.reply) != "":
		return false, nil
	}
	firstDate := w.reply.field("date")
	next, err := w.lookUntilStored(r)
	switch {
	case err != nil:
		return false, err
	case next.Verdict == Hit && first.tooNew():
		// The first Age of 0 may have been the old copy's. This copy is old enough to tell.
		return true, w.purgeAndLook(r)
	case next.Verdict == Hit: // also where only hits are marked
		return true, w.learnEncodings(r, next)
	case next.Verdict == Unknown:
		return false, errSilentCache
	case mayBeStored(&w.reply, next):
		return false, errNeverHits
	case w.run.Verify: // a sample takes such a page for no proof either way
		return false, w.checkMissIsFresh(r, firstDate)
	}
	return false, nil
}

// checkMissIsFresh follows two misses. A node that stored the first would repeat its MISS, but also its
// Date (RFC 9111 §3.1), so a Date that advances shows that each response is made anew.
func (w *worker) checkMissIsFresh(r *Result, firstDate string) error {
	first, err := http.ParseTime(firstDate)
	if err != nil {
		return errNeverHits
	}
	if !w.reply.isDatedAfter(first) {
		wait.For(w.run.ctx, ageTick)
		if _, err := w.look(r); err != nil {
			return err
		}
	}
	if w.reply.Status >= 400 || !w.reply.isDatedAfter(first) {
		return errNeverHits
	}
	return nil
}

func (r *reply) isDatedAfter(earlier time.Time) bool {
	date, err := http.ParseTime(r.field("date"))
	return err == nil && date.After(earlier)
}

// mayBeStored reports whether a page that always misses may yet be in the node's cache: it has a
// lifetime, or the cache is one that gives it one, or our request was passed around the cache.
func mayBeStored(r *reply, node reading) bool {
	return strings.Contains(r.field("cache-control"), "age=") || r.field("expires") != "" ||
		r.isFromNginx() || node.header == "x-varnish" || strings.Contains(strings.ToLower(node.value), "pass")
}

// lookForOldCopy fails if the node serves the page from its cache after each of a few purges.
func (w *worker) lookForOldCopy(r *Result) (reading, error) {
	for repurges := 0; ; repurges++ {
		node, err := w.look(r)
		switch {
		case err != nil:
			return node, err
		case node.Verdict == Hit:
			err = errStale
		case time.Duration(age(&w.reply))*time.Second > time.Since(w.run.began)+ageTick:
			// Only a copy older than the run: another node's look may have stored a new one there.
			err = errStaleBehind
		default:
			return node, nil
		}
		if repurges == maxRepurges || w.servedStale.Load() {
			w.servedStale.Store(true)
			return node, err
		}
		// The wait also lets a purge of a cache behind the node get there first.
		wait.For(w.run.ctx, storeLag)
		if err := w.sendPurge(r); err != nil {
			return node, err
		}
	}
}

// purgeAndLook follows a hit, and so shows that the purge is what removes the copy.
func (w *worker) purgeAndLook(r *Result) error {
	if err := w.sendPurge(r); err != nil {
		return err
	}
	_, err := w.lookForOldCopy(r)
	return err
}
