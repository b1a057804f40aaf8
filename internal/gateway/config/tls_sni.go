package config

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/input/pemfile"
)

// A chain is a certificate with its intermediates, its key, and the time in which they can be used.
type chain struct {
	*pemfile.Chain
	validity validity
}

// A certificateIndex picks a listener's certificate in a time that does not depend on how many it has.
type certificateIndex struct {
	// hook, if set, is asked first.
	hook   func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	byName map[string][]*chain
	// fallbacks holds the first certificate with each kind of key, for the names that none covers.
	fallbacks []*chain
}

func (x *certificateIndex) add(loaded *pemfile.Chain) {
	c := &chain{Chain: loaded, validity: chainValidity(loaded.Parsed)}
	if x.byName == nil {
		x.byName = map[string][]*chain{}
	}
	for _, name := range namesIn(c.Leaf) {
		x.byName[name] = append(x.byName[name], c)
	}
	sameKind := func(other *chain) bool { return other.Leaf.PublicKeyAlgorithm == c.Leaf.PublicKeyAlgorithm }
	if !slices.ContainsFunc(x.fallbacks, sameKind) {
		x.fallbacks = append(x.fallbacks, c)
	}
}

// namesIn includes addresses, which some clients send as a name though RFC 6066 §3 forbids it.
func namesIn(leaf *x509.Certificate) []string {
	var names []string
	for _, name := range leaf.DNSNames {
		names = append(names, strings.ToLower(name))
	}
	for _, address := range leaf.IPAddresses {
		names = append(names, address.String())
	}
	return names
}

// wildcardFor is the pattern that covers a name.
func wildcardFor(name string) string {
	_, parent, _ := strings.Cut(name, ".")
	return "*." + parent
}

// pick prefers a certificate for the very name to one for a wildcard, and any of them that is valid
// now to one that is not.
func (x *certificateIndex) pick(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if x.hook != nil {
		certificate, err := x.askHook(hello)
		if certificate != nil || err != nil {
			return certificate, err
		}
	}
	if len(x.fallbacks) == 0 {
		return nil, fmt.Errorf("there is no certificate for the name %q", hello.ServerName)
	}
	name := strings.ToLower(hello.ServerName)
	abilities := *hello
	abilities.ServerName = "" // the index has matched it
	best := bestChain(&abilities, slices.Concat(x.byName[name], x.byName[wildcardFor(name)]))
	if best == nil {
		best = bestChain(&abilities, x.fallbacks)
	}
	if best == nil {
		best = x.fallbacks[0] // the handshake then fails with the fitting alert
	}
	return &best.Certificate, nil
}

// askHook turns a panic into an error, so that what one client sends cannot end the process.
func (x *certificateIndex) askHook(hello *tls.ClientHelloInfo) (certificate *tls.Certificate, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("GetCertificate panicked: %v", cause)
		}
	}()
	return x.hook(hello)
}

// bestChain is the first that the client supports and that is valid, or else the first that it supports.
func bestChain(hello *tls.ClientHelloInfo, candidates []*chain) *chain {
	var outOfDate *chain
	now := time.Now()
	for _, c := range candidates {
		switch {
		case hello.SupportsCertificate(&c.Certificate) != nil:
		case c.validity.covers(now):
			return c
		case outOfDate == nil:
			outOfDate = c
		}
	}
	return outOfDate
}
