package config

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"slices"
	"time"
)

// maxChainLength bounds the search for issuers, which may go in a circle.
const maxChainLength = 10

// A validity is the time in which a file's certificates can be used, and which of them set its ends.
type validity struct {
	from, until              time.Time
	startsLast, expiresFirst string
}

func validityOf(c *x509.Certificate, title string) validity {
	return validity{from: c.NotBefore, until: c.NotAfter, startsLast: title, expiresFirst: title}
}

func (v validity) covers(now time.Time) bool { return !now.Before(v.from) && !now.After(v.until) }

// problem describes a validity that does not cover now.
func (v validity) problem(now time.Time) string {
	const layout = "2006-01-02 15:04:05 UTC"
	if now.After(v.until) {
		return v.expiresFirst + " expired on " + v.until.UTC().Format(layout)
	}
	return v.startsLast + " is not valid before " + v.from.UTC().Format(layout)
}

// chainValidity covers the leaf and the intermediates that lead from it. A root does not count, since
// clients go by their own copy.
func chainValidity(certificates []*x509.Certificate) validity {
	current := certificates[0]
	v := validityOf(current, "the certificate")
	for range maxChainLength {
		issuers := slices.DeleteFunc(slices.Clone(certificates[1:]), func(c *x509.Certificate) bool {
			return !bytes.Equal(c.RawSubject, current.RawIssuer)
		})
		if len(issuers) == 0 || slices.ContainsFunc(issuers, isSelfIssued) {
			break
		}
		current = longestLasting(issuers)
		title := fmt.Sprintf("the intermediate certificate %q", current.Subject)
		if current.NotBefore.After(v.from) {
			v.from = current.NotBefore
			v.startsLast = title
		}
		if current.NotAfter.Before(v.until) {
			v.until = current.NotAfter
			v.expiresFirst = title
		}
	}
	return v
}

// bundleValidity lasts while any of the authorities does. Bundles often keep some that have expired.
func bundleValidity(authorities []*x509.Certificate) validity {
	v := validityOf(longestLasting(authorities), "its last authority")
	v.startsLast = "its first authority"
	for _, authority := range authorities {
		if authority.NotBefore.Before(v.from) {
			v.from = authority.NotBefore
		}
	}
	return v
}

func isSelfIssued(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, c.RawIssuer) }

func longestLasting(certificates []*x509.Certificate) *x509.Certificate {
	return slices.MaxFunc(certificates, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
}
