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

// A staleError says that the old copy is still served.
type staleError struct{ error }

var (
	errStale         = staleError{errors.New("the old copy is still served; the cache may have passed the purge on to the origin")}
	errStaleUpstream = staleError{errors.New("the old copy is still served, by a cache behind this node; purge that one first")}
	errNeverHits     = unverifiableError{errors.New("the page is marked as a miss each time, by the node or by a cache behind it; " +
		"have the node send Cache-Status or X-Cache, and leave out headers that make it pass")}
	errNotStored = unverifiableError{errors.New("the pages that were tried are not cached, so they show nothing; --verify tries every URL")}
)

// The warnings about purges that succeeded.
const (
	warnUpstreamHit   = "a cache behind this node served a purged page, which may be the old copy; purge that cache first"
	warnEarlierPurges = "the purges before the first that failed were not all checked; run again with --verify"
)

func (w *worker) purge(r *Result) error {
	r.fetched = r.URL
	err := w.sendPurge(r)
	r.Status = w.response.Status
	if isRedirect(r.Status) {
		r.Redirect = w.response.header("location")
	}
	if err != nil {
		return err
	}
	r.NotCached = r.Status >= 400
	// Check before the next variant is purged: variants may share one copy, which the check stores again.
	switch {
	case w.run.Verify && len(w.run.Tags) > 0: // a miss would not show that the page has one of them
		err = w.prove(r)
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
	err := w.fetch(w.run.PurgeMethod, r.URL, withTags(r.variant, w.run.Tags))
	if err != nil {
		return err
	}
	status := w.response.Status
	if status/100 == 2 {
		return nil
	}
	switch status {
	case http.StatusNotFound, http.StatusPreconditionFailed: // the cache had no copy
		return nil
	case http.StatusForbidden, http.StatusMethodNotAllowed, http.StatusUnauthorized, http.StatusNotImplemented:
		return fmt.Errorf("%w; check that the cache takes %s, and that its access list has this machine", statusError(status), w.run.PurgeMethod)
	}
	return statusError(status)
}

// verifyGone succeeds only if the node shows that it no longer serves the old copy.
func (w *worker) verifyGone(r *Result) error {
	_, err := w.checkGone(r)
	r.Cache = verdictOfPurge(err)
	return err
}

func verdictOfPurge(err error) Verdict {
	if _, isStale := errors.AsType[staleError](err); isStale {
		return Hit
	}
	if err != nil {
		return Unknown
	}
	return Miss
}

// checkGone follows a purge. It needs a miss and then a hit, since a node with no cache header of its own
// repeats the "miss" of a cache behind it. It reports whether the node now holds the page.
func (w *worker) checkGone(r *Result) (stored bool, err error) {
	first, err := w.checkNoOldCopy(r)
	if err != nil {
		return false, err
	}
	if first.upstreamHit {
		w.run.warn(w.node, warnUpstreamHit)
	}
	status := w.response.Status
	switch {
	case status == http.StatusNotFound, status == http.StatusGone: // the page was removed
		return false, nil
	case status >= 400:
		return false, unverifiableError{statusError(status)}
	case first.Verdict == Miss && whyUncacheable(&w.response) != "":
		return false, nil
	}
	firstDate := w.response.header("date")
	next, err := w.refetchUntilStored(r)
	switch {
	case err != nil:
		return false, err
	case next.Verdict == Hit && first.hasOnlyZeroAge():
		// The first Age of 0 may have been the old copy's. This copy is old enough to tell.
		return true, w.purgeAndCheck(r)
	case next.Verdict == Hit: // also where only hits are marked
		return true, w.detectCachePerEncoding(r, next)
	case next.Verdict == Unknown:
		return false, errNoCacheHeader
	case mayBeStored(&w.response, next):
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
	if !w.response.isDatedAfter(first) {
		wait.For(w.run.ctx, ageTick)
		if _, err := w.refetch(r); err != nil {
			return err
		}
	}
	if w.response.Status >= 400 || !w.response.isDatedAfter(first) {
		return errNeverHits
	}
	return nil
}

func (r *response) isDatedAfter(earlier time.Time) bool {
	date, err := http.ParseTime(r.header("date"))
	return err == nil && date.After(earlier)
}

// mayBeStored reports whether a page that always misses may still be in the node's cache.
func mayBeStored(r *response, report cacheReport) bool {
	if report.gatewayReason() != "" {
		return false
	}
	hasLifetime := strings.Contains(r.header("cache-control"), "age=") || r.header("expires") != ""
	mayGetDefaultLifetime := r.isFromNginx() || report.header == "x-varnish"
	wasBypassed := strings.Contains(strings.ToLower(report.value), "pass")
	return hasLifetime || mayGetDefaultLifetime || wasBypassed
}

// checkNoOldCopy fails if the node serves the page from its cache after each of a few purges.
func (w *worker) checkNoOldCopy(r *Result) (cacheReport, error) {
	for repurges := 0; ; repurges++ {
		report, err := w.refetch(r)
		switch {
		case err != nil:
			return report, err
		case report.Verdict == Hit && !w.purgeCoversResponse():
			return report, errNotTagged
		case report.Verdict == Hit:
			err = errStale
		case time.Duration(age(&w.response))*time.Second > time.Since(w.run.started)+ageTick:
			// Only a copy older than the run counts, since a check on another node may have stored a new one there.
			err = errStaleUpstream
		default:
			return report, nil
		}
		if repurges == maxRepurges || w.servedStale.Load() {
			w.servedStale.Store(true)
			return report, err
		}
		// The wait also lets a purge of a cache behind the node get there first.
		wait.For(w.run.ctx, storeLag)
		if err := w.sendPurge(r); err != nil {
			return report, err
		}
	}
}

// purgeAndCheck follows a hit, and so shows that the purge is what removes the copy.
func (w *worker) purgeAndCheck(r *Result) error {
	if err := w.sendPurge(r); err != nil {
		return err
	}
	_, err := w.checkNoOldCopy(r)
	return err
}
