package acme

import (
	"crypto/x509"
	"errors"
	"net/http"
	"time"

	acmeapi "github.com/mholt/acmez/v3/acme"
)

const (
	// A host's files are read this often, to see whether its certificate is due or a replica has renewed it.
	minCheckInterval, maxCheckInterval = time.Second, 10 * time.Minute
	// A host without a certificate looks for a replica's this often.
	emptyCheckInterval = 5 * time.Second

	// A CA that is down costs nothing to ask again.
	firstOutageWait, maxOutageWait = time.Second, 5 * time.Minute
	// CAs limit how often a validation may fail.
	firstRefusalWait, maxRefusalWait = 30 * time.Second, time.Hour
)

// checkInterval leaves ten checks for the last third of a certificate's life, however short that is. leaf may be nil.
func checkInterval(leaf *x509.Certificate) time.Duration {
	if leaf == nil {
		return emptyCheckInterval
	}
	return min(thirtiethOfLife(leaf), maxCheckInterval)
}

func thirtiethOfLife(leaf *x509.Certificate) time.Duration {
	return max(leaf.NotAfter.Sub(leaf.NotBefore)/30, minCheckInterval)
}

// A backOff spaces the attempts for one host. The zero value allows one now.
type backOff struct {
	failures, refusals int
	next               time.Time
}

func (b *backOff) remaining(now time.Time) time.Duration { return max(b.next.Sub(now), 0) }

// fail notes a failure, and returns the wait. leaf is the certificate that is to be renewed, or nil.
func (b *backOff) fail(now time.Time, err error, leaf *x509.Certificate) time.Duration {
	wait := doubled(firstOutageWait, b.failures, maxOutageWait)
	b.failures++
	if isRefusal(err) {
		wait = doubled(firstRefusalWait, b.refusals, maxRefusalWait)
		b.refusals++
	}
	if leaf != nil && now.Before(leaf.NotAfter) {
		wait = min(wait, thirtiethOfLife(leaf))
	}
	b.next = now.Add(wait)
	return wait
}

func doubled(first time.Duration, times int, limit time.Duration) time.Duration {
	const enough = 16 // to reach any limit, without overflow
	return min(first<<min(times, enough), limit)
}

// isRefusal reports whether the CA is up, and has said no. An account that it has forgotten is simply made again.
func isRefusal(err error) bool {
	problem, answered := errors.AsType[acmeapi.Problem](err)
	return answered && problem.Status < http.StatusInternalServerError && problem.Type != acmeapi.ProblemTypeAccountDoesNotExist
}
