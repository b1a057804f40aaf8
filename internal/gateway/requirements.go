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

// requirements are what a listener checks when a connection opens. They are checked only then, so when they
// change, the open connections have to be judged again.
type requirements struct {
	protocol  config.Protocol
	balancers []netip.Prefix
	// tlsConfig is nil without TLS. It holds the keys of session tickets, so it is reused
	// until the requirements for clients change.
	tlsConfig *tls.Config
}

// newRequirements takes the listener's TLS settings from loadedTLS, and its certificates from source.
func newRequirements(spec *config.Listener, loadedTLS *tls.Config, source *certificates, former requirements) requirements {
	r := requirements{protocol: spec.Protocol, balancers: spec.ProxyProtocol}
	if loadedTLS == nil {
		return r
	}
	r.tlsConfig = loadedTLS.Clone()
	r.tlsConfig.Certificates = nil
	r.tlsConfig.GetCertificate = source.choose
	r.tlsConfig.GetConfigForClient = source.challengeConfig
	if !config.Relays(*spec) {
		r.tlsConfig.NextProtos = conn.ServerProtocols()
	}
	if r.protocol == former.protocol && sameClientRequirements(r.tlsConfig, former.tlsConfig) {
		r.tlsConfig = former.tlsConfig
	}
	return r
}

func sameClientRequirements(a, b *tls.Config) bool {
	if a == nil || b == nil {
		return false
	}
	return a.ClientAuth == b.ClientAuth && a.ClientCAs.Equal(b.ClientCAs) && slices.Equal(a.CipherSuites, b.CipherSuites)
}

func (r requirements) equal(other requirements) bool {
	return r.protocol == other.protocol && r.tlsConfig == other.tlsConfig && slices.Equal(r.balancers, other.balancers)
}

// admission decides which connections from before the change may stay. The result is for one goroutine.
func (r requirements) admission(former requirements) conn.Admission {
	if r.protocol != former.protocol {
		return conn.AdmitNone
	}
	trusts := r.trustedAuthorities()
	return func(remote netip.Addr, state *tls.ConnectionState) bool {
		switch {
		case r.isBalancer(remote) != former.isBalancer(remote):
			return false
		case r.tlsConfig == former.tlsConfig:
			return true
		}
		// The TLS settings changed, so only a client with a certificate from a CA that is still trusted may stay.
		return state != nil && slices.ContainsFunc(state.VerifiedChains, func(chain []*x509.Certificate) bool {
			return trusts(chain[len(chain)-1])
		})
	}
}

func (r requirements) isBalancer(remote netip.Addr) bool {
	return slices.ContainsFunc(r.balancers, func(p netip.Prefix) bool { return p.Contains(remote) })
}

// trustedAuthorities returns a test of whether an authority is among those for clients. It remembers its
// answers, since many connections share few authorities.
func (r requirements) trustedAuthorities() func(*x509.Certificate) bool {
	if r.tlsConfig == nil || r.tlsConfig.ClientCAs == nil {
		return func(*x509.Certificate) bool { return false }
	}
	answers := map[string]bool{}
	return func(authority *x509.Certificate) bool {
		trusted, known := answers[string(authority.Raw)]
		if !known {
			with := r.tlsConfig.ClientCAs.Clone() // a pool has no other way to tell what it holds
			with.AddCert(authority)
			trusted = with.Equal(r.tlsConfig.ClientCAs)
			answers[string(authority.Raw)] = trusted
		}
		return trusted
	}
}

// certificates gives a port's present certificates, from files, memory or a hook. A TLS connection keeps its
// tls.Config for life, so certificates that were stored there would stay in memory after a reload.
type certificates struct{ latest atomic.Pointer[tls.Config] }

func (c *certificates) choose(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	loadedTLS := c.latest.Load()
	if loadedTLS == nil { // TLS was turned off, or the listener removed, during this handshake
		return nil, nil
	}
	return loadedTLS.GetCertificate(hello)
}

// challengeConfig returns nil for all but a CA that validates a name.
func (c *certificates) challengeConfig(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	loadedTLS := c.latest.Load()
	if loadedTLS == nil || loadedTLS.GetConfigForClient == nil {
		return nil, nil
	}
	return loadedTLS.GetConfigForClient(hello)
}
