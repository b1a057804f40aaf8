package config

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"github.com/fullbore-go/fullbore/internal/textfile"
)

const maxPEMSize = 8 << 20

// A keyError is an error in the value of one key of a mapping.
type keyError struct {
	key string
	error
}

func (e keyError) Unwrap() error { return e.error }

// ServerTLS reads the listener's certificates. It returns nil for a listener without TLS, and leaves
// NextProtos to the caller.
func ServerTLS(l Listener) (*tls.Config, error) {
	if len(l.TLS) == 0 {
		return nil, nil
	}
	// crypto/tls takes the first certificate that fits the client's hello, or else the first of all.
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	for _, pair := range l.TLS {
		certificate, err := pair.load()
		if err != nil {
			return nil, err
		}
		config.Certificates = append(config.Certificates, certificate)
	}
	config.GetCertificate = preferExactName(config.Certificates)
	if l.ClientCerts != nil {
		if err := l.ClientCerts.apply(config); err != nil {
			return nil, err
		}
	}
	return config, nil
}

// preferExactName lets a certificate for the very name win over an earlier one for a wildcard.
func preferExactName(certificates []tls.Certificate) func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	byName := map[string][]*tls.Certificate{}
	for i := range certificates {
		for _, name := range certificates[i].Leaf.DNSNames {
			name = strings.ToLower(name)
			byName[name] = append(byName[name], &certificates[i])
		}
	}
	return func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		name := strings.ToLower(hello.ServerName)
		_, parent, _ := strings.Cut(name, ".")
		for _, pattern := range []string{name, "*." + parent} {
			for _, certificate := range byName[pattern] {
				if hello.SupportsCertificate(certificate) == nil {
					return certificate, nil
				}
			}
		}
		return nil, nil
	}
}

// ClientTLS reads the files that u names. It leaves NextProtos to the caller, and ServerName too
// if u sets none.
func ClientTLS(u UpstreamTLS) (*tls.Config, error) {
	config := &tls.Config{
		MinVersion:         tls.VersionTLS12,
		ServerName:         u.ServerName,
		InsecureSkipVerify: u.InsecureSkipVerify, //nolint:gosec // the operator's choice
	}
	var caErr, pairErr error
	if u.CA != "" {
		config.RootCAs, caErr = loadAuthorities(u.CA)
	}
	if u.Cert != "" || u.Key != "" {
		config.Certificates = make([]tls.Certificate, 1)
		config.Certificates[0], pairErr = KeyPair{Cert: u.Cert, Key: u.Key}.load()
	}
	if err := errors.Join(caErr, pairErr); err != nil {
		return nil, err
	}
	return config, nil
}

func loadAuthorities(path string) (*x509.CertPool, error) {
	pem, err := readPEM("ca", path, "CERTIFICATE")
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, keyError{"ca", fmt.Errorf("%s holds no valid certificate", path)}
	}
	return pool, nil
}

func (p KeyPair) load() (tls.Certificate, error) {
	certPEM, certErr := readPEM("cert", p.Cert, "CERTIFICATE")
	keyPEM, keyErr := readPEM("key", p.Key, "PRIVATE KEY")
	if err := errors.Join(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	certificate, err := tls.X509KeyPair(certPEM, keyPEM)
	if err == nil && certificate.Leaf == nil {
		certificate.Leaf, err = x509.ParseCertificate(certificate.Certificate[0])
	}
	if err != nil {
		cause := strings.TrimPrefix(err.Error(), "tls: ")
		return tls.Certificate{}, keyError{"key", fmt.Errorf("cannot use %s with %s: %s", p.Key, p.Cert, cause)}
	}
	return certificate, nil
}

func readPEM(key, path, blockType string) ([]byte, error) {
	if path == "" {
		return nil, keyError{key, fmt.Errorf("tls needs both cert and key, and %s is missing", key)}
	}
	if strings.Contains(path, "-----BEGIN") { // the text may be a secret, so it is not repeated
		return nil, keyError{key, fmt.Errorf("%s takes the path of a PEM file, not its text", key)}
	}
	pem, err := textfile.Read(path, maxPEMSize)
	switch text := string(pem); {
	case err != nil:
		err = fmt.Errorf("cannot read %s: %w", key, err)
	case !strings.Contains(text, blockType+"-----"):
		err = fmt.Errorf("%s holds no PEM %s", path, strings.ToLower(blockType))
	case key == "key" && (strings.Contains(text, "BEGIN ENCRYPTED") || strings.Contains(text, ",ENCRYPTED")):
		err = fmt.Errorf("%s needs a passphrase; remove it with openssl pkey", path)
	default:
		return pem, nil
	}
	return nil, keyError{key, err}
}
