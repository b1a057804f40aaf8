package acme

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3"
	acmeapi "github.com/mholt/acmez/v3/acme"
)

// orderTimeout bounds how long one host holds its lock.
const orderTimeout = 5 * time.Minute

// An issuer is how certmagic reaches the CA, during one operation on one host.
type issuer struct {
	*authority
	// replaces is the certificate that is being renewed, or nil. CAs exempt such an order from their limits.
	replaces *x509.Certificate
	failure  error
}

func (i *issuer) IssuerKey() string { return i.key }

func (i *issuer) Issue(ctx context.Context, csr *x509.CertificateRequest) (*certmagic.IssuedCertificate, error) {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	defer i.client.HTTPClient.CloseIdleConnections()
	chain, err := i.order(ctx, csr)
	if err != nil {
		i.failure = err
		i.account.Store(nil) // the CA may have forgotten it
		return nil, err
	}
	i.log.Info("got a certificate", "host", csr.DNSNames[0])
	return &certmagic.IssuedCertificate{Certificate: chain.ChainPEM, Metadata: chain}, nil
}

// order tries each kind of challenge in turn, since a firewall or a CDN may let only one of them through.
func (i *issuer) order(ctx context.Context, csr *x509.CertificateRequest) (acmeapi.Certificate, error) {
	i.log.Info("ordering a certificate", "host", csr.DNSNames[0], "directory", i.client.Directory, "storage", i.storage.Path)
	account, err := i.register(ctx)
	if err != nil {
		return acmeapi.Certificate{}, err
	}
	parameters, err := acmez.OrderParametersFromCSR(account, csr)
	if err != nil {
		return acmeapi.Certificate{}, err
	}
	parameters.Replaces = i.replaces
	if !i.plainHTTP.Load() {
		return i.orderBy(ctx, acmeapi.ChallengeTypeTLSALPN01, parameters)
	}
	chain, httpErr := i.orderBy(ctx, acmeapi.ChallengeTypeHTTP01, parameters)
	if httpErr == nil || ctx.Err() != nil || !concernsChallenge(httpErr) {
		return chain, httpErr
	}
	i.log.Warn("a challenge failed; trying the other kind", "host", csr.DNSNames[0], "error", httpErr)
	chain, err = i.orderBy(ctx, acmeapi.ChallengeTypeTLSALPN01, parameters)
	if err != nil {
		return chain, fmt.Errorf("%w; %w", httpErr, err)
	}
	return chain, nil
}

func (i *issuer) orderBy(ctx context.Context, challenge string, parameters acmez.OrderParameters) (acmeapi.Certificate, error) {
	client := acmez.Client{Client: i.client, ChallengeSolvers: map[string]acmez.Solver{challenge: solver{i.authority}}}
	chains, err := client.ObtainCertificate(ctx, parameters)
	if err != nil {
		return acmeapi.Certificate{}, fmt.Errorf("by %s: %w", challenge, err)
	}
	return chains[0], nil
}

// concernsChallenge reports whether another kind of challenge could succeed: the validation failed, or the CA
// does not offer this kind.
func concernsChallenge(err error) bool {
	if problem, answered := errors.AsType[acmeapi.Problem](err); answered {
		_, isValidation := problem.Resource.(acmeapi.Authorization)
		return isValidation
	}
	_, unreachable := errors.AsType[*url.Error](err)
	return !unreachable
}

// GetRenewalInfo asks when the CA wants a certificate renewed (RFC 9773), which is early if it is to be revoked.
func (i *issuer) GetRenewalInfo(ctx context.Context, certificate certmagic.Certificate) (acmeapi.RenewalInfo, error) {
	defer i.client.HTTPClient.CloseIdleConnections()
	info, err := i.client.GetRenewalInfo(ctx, certificate.Leaf)
	if err != nil && ctx.Err() == nil {
		i.log.Warn("cannot ask the CA when to renew; going by the certificate's dates", "host", certificate.Names[0], "error", err)
	}
	return info, err
}
