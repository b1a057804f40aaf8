package warm

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
)

const (
	// firstProofs is how many of a site's first purges are proved on each node. After them come the
	// 10th, the 100th and so on, since a cache may treat parts of a site differently.
	firstProofs = 3
	// maxSampleCost ends the search for pages that can show a proof. A page that is not cached costs 1.
	maxSampleCost = 12
	// unverifiableCost is the cost of any other page that proves nothing. The cause is usually the node, and
	// finding it can be slow.
	unverifiableCost = 4
	// maxSampledSites bounds a node's samples. Further sites share one.
	maxSampledSites = 64
)

// A sample is the evidence that a node's purges work for one site.
type sample struct {
	// mu is held for a whole proof, so that no other purge is called a success before a failure is known.
	mu     sync.Mutex
	purges int
	proved int
	cost   int
	failed bool

	warning string // under the run's lock
}

func (n *node) sampleFor(site string) *sample {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.samples[site] == nil && len(n.samples) >= maxSampledSites {
		site = ""
	}
	if n.samples == nil {
		n.samples = map[string]*sample{}
	}
	if n.samples[site] == nil {
		n.samples[site] = new(sample)
	}
	return n.samples[site]
}

// selectsNext counts a purge, and reports whether to prove it.
func (s *sample) selectsNext() bool {
	s.purges++
	needsProofs := s.proved < firstProofs && s.cost < maxSampleCost
	return needsProofs || isPowerOfTen(s.purges)
}

func isPowerOfTen(n int) bool {
	for n >= 10 && n%10 == 0 {
		n /= 10
	}
	return n == 1
}

// proveIfSampled follows a purge that the node accepted. Once a proof has failed, every URL is checked,
// so that each old copy is reported. A purge that cannot be proved is a success, and is marked.
func (w *worker) proveIfSampled(r *Result) error {
	s := w.sampleFor(r.URL.Authority())
	s.mu.Lock()
	if s.failed {
		s.mu.Unlock()
		return w.prove(r)
	}
	defer s.mu.Unlock()
	if s.selectsNext() {
		err := w.prove(r)
		_, isUnverifiable := errors.AsType[unverifiableError](err)
		switch {
		case err == nil:
			s.proved++
		case !isUnverifiable || errors.Is(err, errStopped):
			s.failed = r.Cache == Hit
			if s.failed && s.purges > s.proved+1 {
				w.run.warn(w.node, warnEarlierPurges)
			}
			return err
		case errors.Is(err, errNotStored):
			s.cost++
		default:
			s.cost += unverifiableCost
		}
		w.updateWarning(r.URL.Authority(), s, err)
	}
	if s.proved == 0 {
		r.Cache = Unknown
	}
	return nil
}

// updateWarning keeps a warning for as long as nothing is proved for a site.
func (w *worker) updateWarning(site string, s *sample, err error) {
	w.run.mu.Lock()
	defer w.run.mu.Unlock()
	unverifiable, isUnverifiable := errors.AsType[unverifiableError](err)
	if s.proved > 0 {
		s.warning = ""
	} else if isUnverifiable && s.warning == "" {
		s.warning = fmt.Sprintf("the purges of %s were accepted, but could not be confirmed: %v", site, unverifiable.error)
		w.unconfirmed = append(w.unconfirmed, s)
	}
}

// prove shows that a purge removes a copy. A miss alone would not: the page may never have been cached.
func (w *worker) prove(r *Result) error {
	stored, err := w.checkGone(r)
	if err == nil && stored {
		err = w.checkTagsAreRead(r)
	}
	switch {
	case err == nil && stored:
		err = w.purgeAndCheck(r)
	case err == nil:
		err = errNotStored
	}
	r.Cache = verdictOfPurge(err)
	if r.Cache == Hit || errors.Is(err, errStopped) {
		return err
	}
	// The check has stored the page again, and the user asked for it to be gone.
	return cmp.Or(w.sendPurge(r), err)
}
