// Package acme gets certificates from a CA that speaks ACME (RFC 8555), and renews them.
//
// certmagic keeps the storage and its locks, makes the keys, and decides when a certificate is due. Its own
// issuer opens ports for the challenges, so the one in issuer.go takes its place, and leaves each challenge in
// the storage, from which the listeners of any replica answer it.
package acme

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

// storageWait is how long a start, a reload, a shutdown or a client waits for a storage that does not answer.
const storageWait = 2 * time.Second

// A Plan is what one configuration asks of ACME.
type Plan struct {
	Settings config.ACME
	// Roots are trusted for the directory. nil stands for the system's.
	Roots *x509.CertPool
	// Hosts are the names to have certificates for, by listener.
	Hosts map[string][]string
	// PlainHTTP says that there is a listener on which HTTP-01 can be answered.
	PlainHTTP bool
}

// A Set is the managed certificates of one configuration. It shares with the next one the hosts that stay.
// The zero value manages nothing.
type Set struct {
	plan      Plan
	authority *authority
	hosts     map[string]*host
}

// Prepare reads the stored certificates of the hosts that former lacks. It contacts nobody and writes nothing
// before Start. The work on each host ends with ctx, or by StopHostsNotIn.
func Prepare(ctx context.Context, plan Plan, former Set, log *slog.Logger) (Set, error) {
	s := Set{plan: plan, authority: former.authority, hosts: make(map[string]*host, len(former.hosts))}
	if s.authority == nil || plan.Settings != former.plan.Settings || !plan.Roots.Equal(former.plan.Roots) {
		var err error
		s.authority, err = newAuthority(plan.Settings, plan.Roots, log)
		if err != nil {
			return Set{}, err
		}
	}
	for _, names := range plan.Hosts {
		for _, name := range names {
			switch {
			case s.hosts[name] != nil:
			case former.hosts[name] != nil && former.authority == s.authority:
				s.hosts[name] = former.hosts[name]
			default:
				s.hosts[name] = startHost(ctx, name, s.authority, former.hosts[name])
			}
		}
	}
	s.awaitLoads()
	return s, nil
}

// awaitLoads waits for as long as the storage keeps answering. Thousands of certificates can take longer than
// storageWait to read, and a host's handshakes would fail until its turn.
func (s Set) awaitLoads() {
	var pending []<-chan struct{}
	for _, h := range s.hosts {
		if !isClosed(h.loaded) {
			pending = append(pending, h.loaded)
		}
	}
	for len(pending) > 0 {
		before := len(pending)
		await(pending)
		pending = slices.DeleteFunc(pending, isClosed)
		if len(pending) == before {
			return
		}
	}
}

// await waits for the events, but for no longer than storageWait in all.
func await(events []<-chan struct{}) {
	timeout := time.After(storageWait)
	for _, event := range events {
		select {
		case <-event:
		case <-timeout:
			return
		}
	}
}

func isClosed(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	default:
		return false
	}
}

// Start lets the hosts order what they lack, once the listeners can answer challenges. One whose last attempt
// failed tries again at once, since a reload often follows a repair.
func (s Set) Start() {
	if s.authority != nil {
		s.authority.plainHTTP.Store(s.plan.PlainHTTP)
	}
	for _, h := range s.hosts {
		h.proceed()
	}
}

// StopHostsNotIn ends the work on the hosts that s does not share with other. Their files stay in the storage.
func (s Set) StopHostsNotIn(other Set) {
	for name, h := range s.hosts {
		if other.hosts[name] != h {
			h.stop()
		}
	}
}

// Close ends all work, and waits for it to give up its locks, which the next process would have to sit out.
func (s Set) Close() {
	s.StopHostsNotIn(Set{})
	var stopped []<-chan struct{}
	for _, h := range s.hosts {
		stopped = append(stopped, h.stopped)
	}
	await(stopped)
}

// CertificatesOf returns the lookup of one listener's certificates by SNI. It gives nil for a name that has
// none, and never orders one.
func (s Set) CertificatesOf(listener string) func(serverName string) *tls.Certificate {
	hosts := make(map[string]*host, len(s.plan.Hosts[listener]))
	for _, name := range s.plan.Hosts[listener] {
		hosts[name] = s.hosts[name]
	}
	return func(serverName string) *tls.Certificate {
		h := hosts[strings.ToLower(serverName)]
		if h == nil {
			return nil
		}
		return h.status.Load().certificate
	}
}

// Report gives the state of each host, in the order of their names.
func (s Set) Report() []config.ManagedCertificate {
	report := make([]config.ManagedCertificate, 0, len(s.hosts))
	for _, name := range slices.Sorted(maps.Keys(s.hosts)) {
		report = append(report, s.hosts[name].status.Load().ManagedCertificate)
	}
	return report
}
