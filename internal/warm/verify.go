package warm

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wait"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

const (
	// storeLag gives a cache time to store what it has just sent.
	storeLag = 150 * time.Millisecond
	// ageTick is the wait after which a stored copy's Age cannot be 0.
	ageTick = 1100 * time.Millisecond
)

// An unverifiableError is the third outcome: the node's responses prove neither success nor failure.
type unverifiableError struct{ error }

func (e unverifiableError) Error() string { return "cannot verify: " + e.error.Error() }
func (e unverifiableError) Unwrap() error { return e.error }

var (
	errNoCacheHeader = unverifiableError{errors.New("the cache does not tell hits from misses; have it send Cache-Status or X-Cache")}
	errReplayed      = unverifiableError{errors.New("X-Varnish repeats, so it comes from behind the node; have the node send Cache-Status or X-Cache")}
)

// refetch fetches the URL again, with any extra headers, and reads the cache's verdict.
func (w *worker) refetch(r *Result, more ...message.Field) (cacheReport, error) {
	if err := w.fetch(http.MethodGet, r.fetched, slices.Concat(r.variant, more)); err != nil {
		return cacheReport{Verdict: Unknown}, unverifiableError{err}
	}
	return readCacheReport(&w.response), nil
}

// refetchUntilStored refetches, and after a miss gives the cache time to store the page and refetches once more.
func (w *worker) refetchUntilStored(r *Result) (cacheReport, error) {
	first, err := w.refetch(r)
	if err != nil || first.Verdict != Miss || whyUncacheable(&w.response) != "" {
		return first, err
	}
	if first.hasOnlyZeroAge() {
		wait.For(w.run.ctx, ageTick)
	} else {
		wait.For(w.run.ctx, storeLag)
	}
	second, err := w.refetch(r)
	sameTransaction := second.header == "x-varnish" && second.value == first.value
	if sameTransaction && w.response.isFromNginx() {
		return second, errReplayed
	}
	return second, err
}

// verifyCached succeeds only if the node serves the page itself from its cache.
func (w *worker) verifyCached(r *Result) error {
	err := w.checkCached(r)
	_, isUnverifiable := errors.AsType[unverifiableError](err)
	switch {
	case err == nil:
		r.Cache = Hit
	case isUnverifiable:
		r.Cache = Unknown
	default:
		r.Cache = Miss
	}
	return err
}

func (w *worker) checkCached(r *Result) error {
	if isRedirect(r.Status) {
		return w.redirectError(r.Status)
	}
	report, err := w.refetchUntilStored(r)
	why := whyUncacheable(&w.response)
	status := w.response.Status
	switch {
	case err != nil:
		return err
	case isRedirect(status):
		return w.redirectError(status)
	case status >= 400:
		return notCachedError(why)
	case report.header == "age" && why != "": // a node that stores nothing passes on another's Age
		return notCachedError(why)
	case report.Verdict == Hit:
		if err := w.checkHitIsOwn(r, report); err != nil {
			return err
		}
		return w.checkBrowserHits(r)
	case report.Verdict == Unknown && why == "":
		return errNoCacheHeader
	case why == "" && report.gatewayReason() != "":
		return notCachedError("the gateway gives the reason " + report.gatewayReason())
	}
	return notCachedError(why)
}

func notCachedError(why string) error {
	return errors.New("not cached: " + cmp.Or(why, "the cache missed again, and the response shows no reason"))
}

func isRedirect(status int) bool { return status/100 == 3 && status != http.StatusNotModified }

func (w *worker) redirectError(status int) error {
	advice := "give the URL that it leads to, or follow it with -L"
	if w.run.Follow {
		advice = "-L does not follow it to another host or scheme, so give the URL that it leads to"
	}
	return fmt.Errorf("not verified: %w is a redirect, and no page; %s", statusError(status), advice)
}

// browserHeaders are those, besides Accept-Encoding, in which a browser's first request differs from ours.
var browserHeaders = []message.Field{
	message.NewField("User-Agent", "Mozilla/5.0 (compatible; fullbore)"),
	message.NewField("Accept", "text/html,application/xhtml+xml,image/webp,*/*;q=0.8"),
	message.NewField("Accept-Language", "en-US,en;q=0.9"),
}

// checkBrowserHits follows a hit. If the response varies on a header that the user did not set, the hit may
// be for our value alone. Only a request with another value shows that, since many caches normalize or ignore such headers.
func (w *worker) checkBrowserHits(r *Result) error {
	var varied []message.Field
	var names []string
	for _, f := range browserHeaders {
		if w.response.lists("vary", strings.ToLower(string(f.Name))) && !w.userSets(f.Name) {
			varied = append(varied, f)
			names = append(names, string(f.Name))
		}
	}
	if varied == nil {
		return nil
	}
	for i, f := range varied {
		varied[i] = f.With(fmt.Appendf(nil, "%s, %s", f.Value, w.run.uniqueToken()))
	}
	report, err := w.refetch(r, varied...)
	if err != nil || report.Verdict == Hit {
		return err
	}
	return unverifiableError{fmt.Errorf("the cache keeps a copy for each %s, so a browser may miss; give the values to warm with -H or --vary", strings.Join(names, " and "))}
}

// uniqueToken makes a header's value one for which no earlier run left a copy.
func (r *Run) uniqueToken() string { return fmt.Sprintf("x-%08x", uint32(r.started.UnixMicro())) }

// userSets reports whether a flag or the task gives a header.
func (w *worker) userSets(name []byte) bool {
	return hasHeader(w.run.Headers, name) || hasHeader(w.run.Variants, name) || hasHeader(w.taskHeaders, name)
}
