package warm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/warm/urllist"
)

// maxReasons bounds the different errors that are counted for a node.
const maxReasons = 20

// A Result is what came of one action on one variant of a URL, on one node.
type Result struct {
	ID        string      `json:"id,omitempty"`
	URL       urllist.URL `json:"url"`
	Node      string      `json:"node"`
	Action    Action      `json:"action"`
	Variant   string      `json:"variant,omitempty"`
	OK        bool        `json:"ok"`
	Skipped   bool        `json:"skipped,omitempty"`
	DryRun    bool        `json:"dry_run,omitempty"`
	Status    int         `json:"status,omitempty"`
	NotCached bool        `json:"not_cached,omitempty"`
	Redirect  string      `json:"redirect,omitempty"`
	Cache     Verdict     `json:"cache,omitempty"`
	Bytes     int64       `json:"bytes"`
	Millis    float64     `json:"duration_ms"`
	Attempts  int         `json:"attempts"`
	Error     string      `json:"error,omitempty"`

	variant []message.Field
	fetched urllist.URL // after any redirects
	took    time.Duration
	err     error
}

// Counts add up results. Requests is Succeeded and Failed together.
type Counts struct {
	URLs      int `json:"urls"`
	Requests  int `json:"requests"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Skipped   int `json:"skipped"`
	// NotCached is the part of Succeeded where a purge found nothing, and NotDone the part of Skipped
	// that a stop cut off.
	NotCached int   `json:"not_cached"`
	NotDone   int   `json:"not_done"`
	Redirects int   `json:"redirects"`
	Bytes     int64 `json:"bytes"`
	// Verified counts the warmed requests that were fetched again, and Hits those that the cache served.
	Verified int      `json:"verified"`
	Hits     int      `json:"hits"`
	HitRatio *float64 `json:"hit_ratio,omitempty"`
	// Errors counts the failures of a node by their message.
	Errors map[string]int `json:"errors,omitempty"`

	Purged          int `json:"-"` // the purges that succeeded
	EndedAtRedirect int `json:"-"` // the warmed requests that ended at a redirect
	Planned         int `json:"-"` // what Requests and Skipped will add up to
}

// NodeCounts are the counts and warnings of one node.
type NodeCounts struct {
	Name string
	Counts
	Warnings []string
}

func (c *Counts) add(r *Result) {
	count := func(n *int, holds bool) {
		if holds {
			*n++
		}
	}
	c.Bytes += r.Bytes
	count(&c.Skipped, r.Skipped)
	count(&c.NotDone, errors.Is(r.err, errStopped))
	if r.Skipped {
		return
	}
	c.Requests++
	count(&c.Succeeded, r.OK)
	count(&c.Failed, !r.OK)
	count(&c.Purged, r.OK && r.Action == Purge)
	count(&c.NotCached, r.OK && r.NotCached)
	count(&c.Redirects, r.Redirect != "")
	count(&c.EndedAtRedirect, r.OK && isRedirect(r.Status))
	count(&c.Verified, r.Action == Warm && r.Cache != "")
	count(&c.Hits, r.Action == Warm && r.Cache == Hit)
}

func (c *Counts) addReason(text string) {
	if c.Errors == nil {
		c.Errors = map[string]int{}
	}
	if c.Errors[text] == 0 && len(c.Errors) >= maxReasons {
		text = "other errors"
	}
	c.Errors[text]++
}

func (c Counts) snapshot() Counts {
	c.Errors = maps.Clone(c.Errors)
	if c.Verified > 0 {
		c.HitRatio = new(float64(c.Hits) / float64(c.Verified))
	}
	return c
}

// record counts and reports the results of a step, and returns the task's first failure.
func (r *Run) record(n *node, results []Result, failure error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range results {
		result := &results[i]
		if errors.Is(failure, errStopped) {
			result.err = errStopped
		}
		if len(result.variant) > 0 {
			result.Variant = fmt.Sprintf("%s: %s", result.variant[0].Name, result.variant[0].Value)
		}
		result.Skipped = result.Skipped || errors.Is(result.err, errStopped)
		result.OK = result.err == nil && !result.Skipped
		result.Millis = float64(result.took.Microseconds()) / 1000
		if result.err != nil {
			result.Error = result.err.Error()
		}
		r.totals.add(result)
		n.counts.add(result)
		if result.err != nil && !result.Skipped {
			n.counts.addReason(result.Error)
			r.countTowardMaxFailures(n, result.err)
		}
		r.Report(result)
	}
	for i := range results {
		failure = cmp.Or(failure, results[i].err)
	}
	return failure
}

// countTowardMaxFailures stops the run once enough failures may have put load on the origin.
func (r *Run) countTowardMaxFailures(n *node, err error) {
	if !r.mayHaveReachedOrigin(n, err) {
		return
	}
	r.countedFailures++
	if r.countedFailures == r.MaxFailures {
		r.stop(errTooManyFailures)
	}
}

// mayHaveReachedOrigin is false for a dead node, which must not stop the others. A node that lets a request
// time out may be waiting for the origin, unless it has served nothing while others have.
func (r *Run) mayHaveReachedOrigin(n *node, err error) bool {
	failure, gotNoResponse := errors.AsType[noResponseError](err)
	if !gotNoResponse {
		return true
	}
	isHung := n.counts.Succeeded == 0 && r.totals.Succeeded > 0
	return failure.timedOut && !isHung
}

func (r *Run) reportUnfinished(n *node, task *urllist.Entry, why error) {
	again := *task
	again.Action = string(r.action(task))
	if len(r.namedNodes(task)) > 0 { // a URL's own host, once named, would stand for each of its addresses
		again.Nodes = []string{n.name}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Unfinished(&again, why.Error())
}

func (r *Run) warn(n *node, text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(n.warnings, text) {
		n.warnings = append(n.warnings, text)
	}
}

func (n *node) allWarnings() []string {
	warnings := slices.Clone(n.warnings)
	for _, s := range n.unconfirmed {
		if s.warning != "" {
			warnings = append(warnings, s.warning)
		}
	}
	return warnings
}

// Counts returns the counts so far, with the nodes in the order of their first use.
func (r *Run) Counts() (totals Counts, nodes []NodeCounts) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, n := range r.ordered {
		nodes = append(nodes, NodeCounts{n.name, n.counts.snapshot(), n.allWarnings()})
	}
	return r.totals.snapshot(), nodes
}
