package config

import (
	"crypto/tls"
	"errors"

	"github.com/fullbore-go/fullbore/internal/engine/tlscompat"
)

// A keyError is an error in the value of one key of a mapping.
type keyError struct {
	key string
	error
}

func (e keyError) Unwrap() error { return e.error }

// ServerTLS is [TLSFiles.ServerTLS] for a program with one listener.
func ServerTLS(l Listener) (*tls.Config, error) { return new(TLSFiles).ServerTLS(l) }

// ClientTLS is [TLSFiles.ClientTLS] for a program with one set of servers.
func ClientTLS(u UpstreamTLS) (*tls.Config, error) { return new(TLSFiles).ClientTLS(u) }

// ServerTLS reads the listener's certificates. GetCertificate of the result always returns one. It returns
// nil for a listener without TLS, and leaves NextProtos to the caller.
func (f *TLSFiles) ServerTLS(l Listener) (*tls.Config, error) {
	if len(l.TLS) == 0 {
		return nil, nil
	}
	config := tlscompat.Server(l.LegacyCiphers)
	var index certificateIndex
	for _, pair := range l.TLS {
		chain, err := f.keyPair(pair)
		if err != nil {
			return nil, err
		}
		index.add(chain)
		config.Certificates = append(config.Certificates, chain.Certificate)
	}
	config.GetCertificate = index.pick
	if l.ClientCerts != nil {
		if err := f.requireClientCerts(config, l.ClientCerts); err != nil {
			return nil, err
		}
	}
	return config, nil
}

func (f *TLSFiles) requireClientCerts(config *tls.Config, c *ClientCerts) error {
	if c.CA == "" {
		return keyError{"ca", errors.New("client_certs needs a ca, the file of the authorities that issue them")}
	}
	authorities, err := f.authorities(c.CA)
	if err != nil {
		return err
	}
	config.ClientCAs = authorities
	config.ClientAuth = tls.RequireAndVerifyClientCert
	if c.Optional {
		config.ClientAuth = tls.VerifyClientCertIfGiven
	}
	return nil
}

// ClientTLS reads the files that u names. It leaves NextProtos to the caller, and ServerName too
// if u sets none.
func (f *TLSFiles) ClientTLS(u UpstreamTLS) (*tls.Config, error) {
	config := tlscompat.Client(u.Legacy)
	config.ServerName = u.ServerName
	config.InsecureSkipVerify = u.InsecureSkipVerify
	var caErr, pairErr error
	if u.CA != "" {
		config.RootCAs, caErr = f.authorities(u.CA)
	}
	if u.Cert != "" || u.Key != "" {
		var own *chain
		own, pairErr = f.keyPair(KeyPair{Cert: u.Cert, Key: u.Key})
		if pairErr == nil {
			config.Certificates = []tls.Certificate{own.Certificate}
		}
	}
	if err := errors.Join(caErr, pairErr); err != nil {
		return nil, err
	}
	return config, nil
}
