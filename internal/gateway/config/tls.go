package config

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/fullbore-go/fullbore/internal/engine/tlscompat"
	"github.com/fullbore-go/fullbore/internal/input/pemfile"
)

// TLSFiles reads each PEM file once, however many listeners and upstreams name it. It never notices a
// change, so each reload takes a new one. The zero value is ready, for one goroutine.
type TLSFiles struct{ pem pemfile.Files }

// HasTLS reports whether the listener has a certificate from any source.
func HasTLS(l Listener) bool { return l.ACME || hasOwnCertificates(l) }

func hasOwnCertificates(l Listener) bool {
	return len(l.TLS) > 0 || len(l.Certificates) > 0 || l.GetCertificate != nil
}

// ServerTLS is [TLSFiles.ServerTLS] for a program with one listener.
func ServerTLS(l Listener) (*tls.Config, error) { return new(TLSFiles).ServerTLS(l) }

// ServerTLS reads the listener's certificates. It returns nil for a listener without TLS, and leaves
// NextProtos to the caller. GetCertificate of the result returns a certificate or an error; it may call the
// listener's hook, which may block.
func (f *TLSFiles) ServerTLS(l Listener) (*tls.Config, error) {
	if !HasTLS(l) {
		return nil, nil
	}
	chains, err := f.serverChains(l)
	if err != nil {
		return nil, err
	}
	config := tlscompat.Server(l.LegacyCiphers)
	index := certificateIndex{hook: l.GetCertificate}
	for _, chain := range chains {
		index.add(chain)
		config.Certificates = append(config.Certificates, chain.Certificate)
	}
	config.GetCertificate = index.pick
	if l.ClientCerts == nil {
		return config, nil
	}
	config.ClientCAs, err = f.clientAuthorities(l.ClientCerts)
	if err != nil {
		return nil, err
	}
	config.ClientAuth = tls.RequireAndVerifyClientCert
	if l.ClientCerts.Optional {
		config.ClientAuth = tls.VerifyClientCertIfGiven
	}
	return config, nil
}

// serverChains returns the listener's certificates from files, and then those from memory.
func (f *TLSFiles) serverChains(l Listener) ([]*pemfile.Chain, error) {
	var chains []*pemfile.Chain
	for _, pair := range l.TLS {
		chain, err := f.pem.KeyPair(pair.Cert, pair.Key)
		if err != nil {
			return nil, err
		}
		chains = append(chains, chain)
	}
	for _, certificate := range l.Certificates {
		chain, err := chainInMemory(certificate)
		if err != nil {
			return nil, err
		}
		chains = append(chains, chain)
	}
	return chains, nil
}

// chainInMemory checks a certificate that a program supplies, as its files would be checked. The result
// shares no bytes with it.
func chainInMemory(certificate tls.Certificate) (*pemfile.Chain, error) {
	if len(certificate.Certificate) == 0 {
		return nil, errors.New("the certificate is empty; make one with tls.X509KeyPair")
	}
	chain := &pemfile.Chain{Certificate: certificate}
	chain.Certificate.Certificate = nil
	for i, der := range certificate.Certificate {
		parsed, err := x509.ParseCertificate(bytes.Clone(der))
		if err != nil {
			return nil, fmt.Errorf("cannot read certificate %d of the chain, which must be DER: %w", i+1, err)
		}
		chain.Parsed = append(chain.Parsed, parsed)
		chain.Certificate.Certificate = append(chain.Certificate.Certificate, parsed.Raw)
	}
	chain.Leaf = chain.Parsed[0]
	signer, canSign := certificate.PrivateKey.(crypto.Signer)
	if !canSign {
		return nil, errors.New("the certificate needs a PrivateKey that is a crypto.Signer")
	}
	public, canCompare := chain.Leaf.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
	if !canCompare || !public.Equal(signer.Public()) {
		return nil, errors.New("the private key does not match the first certificate of the chain")
	}
	return chain, nil
}

func (f *TLSFiles) clientAuthorities(c *ClientCerts) (*x509.CertPool, error) {
	if c.CA == "" {
		return nil, pemfile.FileError{Role: "ca", Err: errors.New("client_certs needs a ca, the file of the authorities that issue them")}
	}
	return f.pem.Authorities(c.CA)
}

// ClientTLS reads the files that u names. It leaves NextProtos to the caller, and ServerName too
// if u sets none.
func (f *TLSFiles) ClientTLS(u UpstreamTLS) (*tls.Config, error) {
	return f.pem.ClientTLS(pemfile.Client(u))
}
