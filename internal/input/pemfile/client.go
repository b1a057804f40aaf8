package pemfile

import (
	"crypto/tls"
	"errors"

	"github.com/fullbore-go/fullbore/internal/engine/tlscompat"
)

// A Client describes the TLS settings of a client.
type Client struct {
	// CA names a PEM file of authorities to trust in place of the system's.
	CA string
	// Cert and Key name the PEM files of a client certificate.
	Cert string
	Key  string
	// ServerName is the name to send and verify. If it is empty, the caller sets one.
	ServerName         string
	InsecureSkipVerify bool
	// Legacy also offers RSA key exchange, CBC suites, and TLS 1.0 and 1.1.
	Legacy bool
}

// ClientTLS is [Files.ClientTLS] for a program with one client.
func ClientTLS(c Client) (*tls.Config, error) { return new(Files).ClientTLS(c) }

// ClientTLS reads the files that c names. It leaves NextProtos to the caller.
func (f *Files) ClientTLS(c Client) (*tls.Config, error) {
	config := tlscompat.Client(c.Legacy)
	config.ServerName = c.ServerName
	config.InsecureSkipVerify = c.InsecureSkipVerify
	var caErr, pairErr error
	if c.CA != "" {
		config.RootCAs, caErr = f.Authorities(c.CA)
	}
	if c.Cert != "" || c.Key != "" {
		var own *Chain
		own, pairErr = f.KeyPair(c.Cert, c.Key)
		if pairErr == nil {
			config.Certificates = []tls.Certificate{own.Certificate}
		}
	}
	if err := errors.Join(caErr, pairErr); err != nil {
		return nil, err
	}
	return config, nil
}
