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
	task       *urllist.Entry
	taskFields []message.Field
	attempts   int

	request []byte
	reply   reply
	scratch message.Head
}

var spareWorkers = sync.Pool{New: func() any { return new(worker) }}

func newWorker(n *node) *worker {
	w := spareWorkers.Get().(*worker)
	w.node = n
	return w
}

func (w *worker) leave() {
	w.node, w.task = nil, nil
	spareWorkers.Put(w)
}

// do takes a task's steps in order, and stops at one that fails: warming a copy that could not be
// purged would only hide that.
func (w *worker) do(task *urllist.Entry) {
	w.task = task
	w.taskFields, _ = ParseHeaders(task.Headers) // checked when it was added
	var failure error
	for _, action := range w.run.steps(task) {
		results := make([]Result, 1+len(w.run.Variants))
		w.each(results, func(r *Result) error {
			r.URL = task.URL
			r.ID = task.ID
			r.Node = w.name
			r.Action = action
			switch {
			case failure != nil:
				r.Skipped = true
				return errors.New("not warmed: the purge failed")
			case w.run.ctx.Err() != nil:
				return errStopped
			case w.run.DryRun:
				r.Skipped, r.DryRun = true, true
				return nil
			case action == Purge:
				return w.purge(r)
			}
			return w.warm(r)
		})
		if action == Warm && w.run.Verify && !w.run.DryRun {
			w.each(results, w.verifyCached)
		}
		failure = w.run.record(w.node, results, failure)
	}
	if failure != nil {
		w.run.leaveUnfinished(w.node, task, failure)
	}
}

// each takes a step for every variant that has not failed.
func (w *worker) each(results []Result, step func(*Result) error) {
	for i := range results {
		r := &results[i]
		if r.err != nil {
			continue
		}
		if i > 0 {
			r.variant = w.run.Variants[i-1 : i]
		}
		began := time.Now()
		w.attempts = 0
		r.err = step(r)
		r.Attempts, r.took = r.Attempts+w.attempts, r.took+time.Since(began)
	}
}

func (w *worker) warm(r *Result) error {
	for r.fetched = r.URL; ; r.hops++ {
		err := w.fetch(w.run.WarmMethod, r.fetched, r.variant)
		r.Status, r.Bytes = w.reply.Status, r.Bytes+w.reply.bytes
		switch {
		case err != nil:
			return err
		case r.Status >= 400, r.Status < 200:
			return statusError(r.Status)
		case !isRedirect(r.Status):
			return nil
		case w.reply.field("location") == "":
			return fmt.Errorf("%w, with no Location", statusError(r.Status))
		}
		next, _ := r.fetched.Resolve(w.reply.field("location")) // empty if it cannot be fetched
		r.Redirect = cmp.Or(string(next), w.reply.field("location"))
		if !w.run.Follow || !w.address().mayFollow(r.fetched, next) {
			return nil
		}
		if r.hops == maxRedirects {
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
	return to.IsSecure() == from.IsSecure() || to.IsSecure() && (a.port == "" || a.scheme != "")
}

func statusError(status int) error {
	return errors.New(strings.TrimSpace(fmt.Sprintf("status %d %s", status, http.StatusText(status))))
}
