package gateway

import (
	"crypto/tls"

	"github.com/fullbore-go/fullbore/internal/gateway/acme"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

// prepareACME reads the stored certificates. Orders begin only at the commit.
func (c *change) prepareACME(g *Gateway) error {
	if !config.UsesACME(c.config) {
		return nil
	}
	trust, err := c.files.ClientTLS(config.UpstreamTLS{CA: c.config.ACME.CA})
	if err != nil {
		return err
	}
	plan := acme.Plan{Settings: c.config.ACME, Roots: trust.RootCAs, Hosts: map[string][]string{}}
	for _, l := range c.config.Listen {
		if l.ACME {
			plan.Hosts[l.Name] = c.files.ManagedHosts(c.config, l)
		}
		if !config.HasTLS(l) && !config.Relays(l) {
			plan.PlainHTTP = true
		}
	}
	c.managed, err = acme.Prepare(g.serving, plan, c.former.managed, g.log)
	c.table.KeyAuthorization = c.managed.KeyAuthorization
	return err
}

// serverTLS loads a listener's TLS settings, with its managed certificates and the answers to challenges.
func (c *change) serverTLS(spec config.Listener) (*tls.Config, error) {
	if spec.ACME {
		spec.GetCertificate = askInTurn(spec.GetCertificate, c.managed.CertificatesOf(spec.Name))
	}
	loadedTLS, err := c.files.ServerTLS(spec)
	if loadedTLS != nil && config.UsesACME(c.config) {
		loadedTLS.GetConfigForClient = c.managed.ChallengeConfig
	}
	return loadedTLS, err
}

type certificateHook = func(*tls.ClientHelloInfo) (*tls.Certificate, error)

// askInTurn leaves the first word to a program's hook, which may be nil.
func askInTurn(hook certificateHook, managed func(serverName string) *tls.Certificate) certificateHook {
	return func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if hook != nil {
			certificate, err := hook(hello)
			if certificate != nil || err != nil {
				return certificate, err
			}
		}
		return managed(hello.ServerName), nil
	}
}
