package warm

import (
	"fmt"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// For a response with "Vary: Accept-Encoding", nginx keeps a copy for each spelling of that header, and
// a purge removes only the copy for its own. One copy is the main one. The others can be neither served
// nor purged while it is missing, and come back with the next request.

const warnPerEncoding = "nginx keeps a copy for each Accept-Encoding, and only those of browsers, curl and common libraries were purged; " +
	"name others with --vary, or have nginx ignore Vary"

// otherEncodings are what older browsers, HTTP libraries and curl send.
var otherEncodings = []message.Field{
	acceptEncoding.With([]byte("gzip, deflate, br")), acceptEncoding.With([]byte("gzip, deflate")),
	acceptEncoding.With([]byte("gzip")), acceptEncoding.With([]byte("identity")), acceptEncoding.With(nil),
}

// detectCachePerEncoding follows a hit, and finds out whether the node keeps such copies. Vary alone does not
// show it, since nginx also adds that to what it compresses from one copy.
func (w *worker) detectCachePerEncoding(r *Result, report cacheReport) error {
	mayBeNginx := report.header != "x-varnish" && w.response.isFromNginx()
	if w.cachesPerEncoding.Load() || !mayBeNginx || !w.response.lists("vary", "accept-encoding") {
		return nil
	}
	unseen := acceptEncoding.With(fmt.Appendf(nil, "gzip, %s", w.run.uniqueToken()))
	probe := Result{URL: r.URL, fetched: r.URL, variant: []message.Field{unseen}}
	other, err := w.refetch(&probe)
	if err != nil || other.Verdict == Hit {
		return err
	}
	w.cachesPerEncoding.Store(true)
	w.run.warn(w.node, warnPerEncoding)
	return w.sendPurge(&probe)
}

// purgeOtherEncodings follows the purge of a URL's usual request. If there were copies, it fetches the
// page to make that the main one, and so reaches the rest.
func (w *worker) purgeOtherEncodings(r *Result) error {
	if !w.cachesPerEncoding.Load() || len(r.variant) > 0 {
		return nil
	}
	if err := w.purgeEachVariant(r); err != nil || r.NotCached {
		return err
	}
	if _, err := w.refetch(r); err != nil {
		return err
	}
	if err := w.purgeEachVariant(r); err != nil {
		return err
	}
	return w.sendPurge(r)
}

func (w *worker) purgeEachVariant(r *Result) error {
	for _, variant := range slices.Concat(otherEncodings, w.run.Variants) {
		if err := w.sendPurge(&Result{URL: r.URL, variant: []message.Field{variant}}); err != nil {
			return err
		}
		r.NotCached = r.NotCached && w.response.Status >= 400
	}
	return nil
}
