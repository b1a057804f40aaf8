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

// An untold error is the third outcome: the node's responses prove neither success nor failure.
type untold struct{ error }

func (e untold) Error() string { return "cannot verify: " + e.error.Error() }
func (e untold) Unwrap() error { return e.error }

var (
	errSilentCache = untold{errors.New("the cache does not tell hits from misses; have it send Cache-Status or X-Cache")}
	errReplayed    = untold{errors.New("X-Varnish repeats, so it comes from behind the node; have the node send Cache-Status or X-Cache")}
)

// look fetches the URL again, with any more headers.
func (w *worker) look(r *Result, more ...message.Field) (reading, error) {
	if err := w.fetch(http.MethodGet, r.fetched, slices.Concat(r.variant, more)); err != nil {
		return reading{Verdict: Unknown}, untold{err}
	}
	return judge(&w.reply), nil
}

// lookUntilStored looks once more after a miss that time may mend.
func (w *worker) lookUntilStored(r *Result) (reading, error) {
	first, err := w.look(r)
	if err != nil || first.Verdict != Miss || whyUncacheable(&w.reply) != "" {
		return first, err
	}
	if first.tooNew() {
		wait.For(w.run.ctx, ageTick)
	} else {
		wait.For(w.run.ctx, storeLag)
	}
	second, err := w.look(r)
	if second.header == "x-varnish" && second.value == first.value && w.reply.isFromNginx() {
		return second, errReplayed
	}
	return second, err
}

// verifyCached succeeds only if the node serves the page itself from its cache.
func (w *worker) verifyCached(r *Result) error {
	err := w.checkCached(r)
	_, isUntold := errors.AsType[untold](err)
	switch {
	case err == nil:
		r.Cache = Hit
	case isUntold:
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
	node, err := w.lookUntilStored(r)
	why := whyUncacheable(&w.reply)
	switch status := w.reply.Status; {
	case err != nil:
		return err
	case isRedirect(status):
		return w.redirectError(status)
	case status >= 400, node.header == "age" && why != "": // a node that stores nothing passes on another's Age
	case node.Verdict == Hit:
		if err := w.checkHitIsOwn(r, node); err != nil {
			return err
		}
		return w.checkBrowserHits(r)
	case node.Verdict == Unknown && why == "":
		return errSilentCache
	}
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

// browserFields are those, besides Accept-Encoding, in which a browser's first request differs from ours.
var browserFields = []message.Field{
	message.NewField("User-Agent", "Mozilla/5.0 (compatible; fullbore)"),
	message.NewField("Accept", "text/html,application/xhtml+xml,image/webp,*/*;q=0.8"),
	message.NewField("Accept-Language", "en-US,en;q=0.9"),
}

// checkBrowserHits follows a hit. If the response varies on a header that the user left to us, the hit may
// be ours alone. Only asking shows it, since many caches normalize or ignore such headers.
func (w *worker) checkBrowserHits(r *Result) error {
	var varied []message.Field
	var names []string
	for _, f := range browserFields {
		if w.reply.lists("vary", strings.ToLower(string(f.Name))) && !w.userSets(f.Name) {
			varied, names = append(varied, f), append(names, string(f.Name))
		}
	}
	if varied == nil {
		return nil
	}
	for i, f := range varied {
		varied[i] = f.With(fmt.Appendf(nil, "%s, %s", f.Value, w.run.uniqueToken()))
	}
	node, err := w.look(r, varied...)
	if err != nil || node.Verdict == Hit {
		return err
	}
	return untold{fmt.Errorf("the cache keeps a copy for each %s, so a browser may miss; give the values to warm with -H or --vary", strings.Join(names, " and "))}
}

// uniqueToken makes a header's value one for which no earlier run left a copy.
func (r *Run) uniqueToken() string { return fmt.Sprintf("x-%08x", uint32(r.began.UnixMicro())) }

// userSets reports whether a flag or the task gives a header.
func (w *worker) userSets(name []byte) bool {
	return slices.ContainsFunc(slices.Concat(w.run.Headers, w.run.Variants, w.taskFields), func(f message.Field) bool {
		return message.EqualFold(f.Name, name)
	})
}
