package warm

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/warm/urllist"
)

const maxRedirects = 5

var errStopped = errors.New("not done: the run was stopped")

// A worker does one task at a time on its node.
type worker struct {
	*node
	task        *urllist.Entry
	taskHeaders []message.Field
	attempts    int

	requestHead message.Head
	request     []byte // encoded
	response    response
}

var workerPool = sync.Pool{New: func() any { return new(worker) }}

func newWorker(n *node) *worker {
	w := workerPool.Get().(*worker)
	w.node = n
	return w
}

func (w *worker) recycle() {
	w.node = nil
	w.task = nil
	workerPool.Put(w)
}

// do takes a task's steps in order, and skips those after one that fails: warming a copy that could not be
// purged would only hide that.
func (w *worker) do(task *urllist.Entry) {
	w.task = task
	w.taskHeaders, _ = ParseHeaders(task.Headers) // checked when it was added
	var failure error
	for _, action := range w.run.steps(task) {
		results := make([]Result, 1+len(w.run.Variants))
		w.forEachVariant(results, func(r *Result) error { return w.doStep(r, action, failure != nil) })
		if action == Warm && w.run.Verify && !w.run.DryRun {
			w.forEachVariant(results, w.verifyCached)
		}
		failure = w.run.record(w.node, results, failure)
	}
	if failure != nil {
		w.run.reportUnfinished(w.node, task, failure)
	}
}

// doStep takes one action on one variant.
func (w *worker) doStep(r *Result, action Action, afterFailure bool) error {
	r.URL = w.task.URL
	r.ID = w.task.ID
	r.Node = w.name
	r.Action = action
	switch {
	case afterFailure:
		r.Skipped = true
		return errors.New("not warmed: the purge failed")
	case w.run.Stopped():
		return errStopped
	case w.run.DryRun:
		r.Skipped = true
		r.DryRun = true
		return nil
	case action == Purge:
		return w.purge(r)
	}
	return w.warm(r)
}

// forEachVariant takes a step for every variant that has not failed.
func (w *worker) forEachVariant(results []Result, step func(*Result) error) {
	for i := range results {
		r := &results[i]
		if r.err != nil {
			continue
		}
		if i > 0 {
			r.variant = w.run.Variants[i-1 : i]
		}
		started := time.Now()
		w.attempts = 0
		r.err = step(r)
		r.Attempts += w.attempts
		r.took += time.Since(started)
	}
}

func (w *worker) warm(r *Result) error {
	r.fetched = r.URL
	for redirects := 0; ; redirects++ {
		err := w.fetch(w.run.WarmMethod, r.fetched, r.variant)
		r.Status = w.response.Status
		r.Bytes += w.response.bodySize
		switch {
		case err != nil:
			return err
		case r.Status >= 400, r.Status < 200:
			return statusError(r.Status)
		case !isRedirect(r.Status):
			return nil
		case w.response.header("location") == "":
			return fmt.Errorf("%w, with no Location", statusError(r.Status))
		}
		next, _ := r.fetched.Resolve(w.response.header("location")) // empty if it cannot be fetched
		r.Redirect = cmp.Or(string(next), w.response.header("location"))
		if !w.run.Follow || !w.address().mayFollow(r.fetched, next) {
			return nil
		}
		if redirects == maxRedirects {
			return errTooManyRedirects
		}
		r.fetched = next
	}
}

// address leaves the port to the URL if no node was named, so that a redirect can lead to HTTPS.
func (w *worker) address() Address {
	if len(w.run.namedNodes(w.task)) == 0 {
		return Address{host: w.host}
	}
	return w.Address
}

// mayFollow keeps to the site that the node and the user's headers are meant for. The scheme may change
// only to HTTPS, and only if the node does not have one port that would have to speak both.
func (a Address) mayFollow(from, to urllist.URL) bool {
	if to == "" || to.Authority() != from.Authority() {
		return false
	}
	if to.IsSecure() == from.IsSecure() {
		return true
	}
	hasOnlyAPort := a.port != "" && a.scheme == ""
	return to.IsSecure() && !hasOnlyAPort
}

func statusError(status int) error {
	return errors.New(strings.TrimSpace(fmt.Sprintf("status %d %s", status, http.StatusText(status))))
}
