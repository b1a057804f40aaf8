package gateway

import (
	"crypto/tls"
	"crypto/x509"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

// terms are what a listener asks of a connection before it reads a request. They are proved once, so a
// connection that was let in under other terms cannot simply go on.
type terms struct {
	protocol  config.Protocol
	balancers []netip.Prefix
	// secure is nil without TLS. It holds the keys of session tickets, so it is reused for as long as it
	// asks the same of clients, and no longer.
	secure *tls.Config
}

// newTerms takes the listener's TLS settings from loaded, and its certificates from shown.
func newTerms(spec *config.Listener, loaded *tls.Config, shown *certificates, former terms) terms {
	t := terms{protocol: spec.Protocol, balancers: spec.ProxyProtocol}
	if loaded == nil {
		return t
	}
	t.secure = loaded.Clone()
	t.secure.Certificates, t.secure.GetCertificate = nil, shown.choose
	if !config.Relays(*spec) {
		t.secure.NextProtos = conn.ServerProtocols()
	}
	if t.protocol == former.protocol && asksTheSame(t.secure, former.secure) {
		t.secure = former.secure
	}
	return t
}

func asksTheSame(a, b *tls.Config) bool {
	return a != nil && b != nil && a.ClientAuth == b.ClientAuth && a.ClientCAs.Equal(b.ClientCAs) &&
		slices.Equal(a.CipherSuites, b.CipherSuites)
}

func (t terms) equal(other terms) bool {
	return t.protocol == other.protocol && t.secure == other.secure && slices.Equal(t.balancers, other.balancers)
}

// admission judges the connections that were open under the former terms. It is for one goroutine.
func (t terms) admission(former terms) conn.Admission {
	if t.protocol != former.protocol {
		return conn.AdmitNone
	}
	trusts := t.trustedAuthorities()
	return func(remote netip.Addr, state *tls.ConnectionState) bool {
		switch {
		case t.isBalancer(remote) != former.isBalancer(remote):
			return false
		case t.secure == former.secure:
			return true
		}
		// Only a client whose authority is still trusted has nothing new to prove.
		return state != nil && slices.ContainsFunc(state.VerifiedChains, func(chain []*x509.Certificate) bool {
			return trusts(chain[len(chain)-1])
		})
	}
}

func (t terms) isBalancer(remote netip.Addr) bool {
	return slices.ContainsFunc(t.balancers, func(p netip.Prefix) bool { return p.Contains(remote) })
}

// trustedAuthorities returns a test of whether an authority is among those for clients. It remembers its
// answers, since many connections share few authorities.
func (t terms) trustedAuthorities() func(*x509.Certificate) bool {
	if t.secure == nil || t.secure.ClientCAs == nil {
		return func(*x509.Certificate) bool { return false }
	}
	answers := map[string]bool{}
	return func(authority *x509.Certificate) bool {
		trusted, known := answers[string(authority.Raw)]
		if !known {
			with := t.secure.ClientCAs.Clone() // a pool has no other way to tell what it holds
			with.AddCert(authority)
			trusted = with.Equal(t.secure.ClientCAs)
			answers[string(authority.Raw)] = trusted
		}
		return trusted
	}
}

// certificates are the latest that a listener has. A TLS connection keeps its tls.Config for life, so that
// holds none itself, and asks here.
type certificates struct{ latest atomic.Pointer[tls.Config] }

func (c *certificates) choose(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	loaded := c.latest.Load()
	if loaded == nil { // TLS was turned off, or the listener removed, during this handshake
		return nil, nil
	}
	return loaded.GetCertificate(hello)
}
