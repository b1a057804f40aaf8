package config

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/tlscompat"
	"github.com/fullbore-go/fullbore/internal/input/pemfile"
	"github.com/fullbore-go/fullbore/internal/input/textfile"
)

const maxPEMSize = 8 << 20

// TLSFiles reads each PEM file once, however many listeners and upstreams name it. It never notices a
// change, so each reload takes a new one. The zero value is ready, for one goroutine.
type TLSFiles struct {
	certificates memo[string, []*x509.Certificate]
	bundles      memo[string, *x509.CertPool]
	chains       memo[KeyPair, *chain]
}

// A chain is a certificate with its intermediates and its key.
type chain struct {
	tls.Certificate
	validity validity
}

// A memo remembers the result of a function for each key.
type memo[K comparable, V any] map[K]func() (V, error)

func (m *memo[K, V]) get(key K, compute func() (V, error)) (V, error) {
	if *m == nil {
		*m = memo[K, V]{}
	}
	if (*m)[key] == nil {
		value, err := compute()
		(*m)[key] = func() (V, error) { return value, err }
	}
	return (*m)[key]()
}

func (f *TLSFiles) authorities(path string) (*x509.CertPool, error) {
	return f.bundles.get(path, func() (*x509.CertPool, error) {
		authorities, err := f.certificatesIn("ca", path)
		if err != nil {
			return nil, err
		}
		pool := x509.NewCertPool()
		for _, authority := range authorities {
			pool.AddCert(authority)
		}
		return pool, nil
	})
}

func (f *TLSFiles) keyPair(p KeyPair) (*chain, error) {
	return f.chains.get(p, func() (*chain, error) {
		certificates, certErr := f.certificatesIn("cert", p.Cert)
		keyPEM, keyErr := readPrivateKey(p.Key)
		if err := errors.Join(certErr, keyErr); err != nil {
			return nil, err
		}
		leaf := certificates[0]
		pair, err := tls.X509KeyPair(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf.Raw}), keyPEM)
		if err != nil {
			cause := strings.TrimPrefix(err.Error(), "tls: ")
			if len(certificates) > 1 && leaf.IsCA {
				cause += "; the key's own certificate goes first in the file, and its issuers after it"
			}
			return nil, keyError{"key", fmt.Errorf("cannot use %s with %s: %s", p.Key, p.Cert, cause)}
		}
		pair.Leaf = leaf
		for _, issuer := range certificates[1:] {
			pair.Certificate = append(pair.Certificate, issuer.Raw)
		}
		return &chain{pair, chainValidity(certificates)}, nil
	})
}

// certificatesIn returns all the certificates in a file, and at least one. key is the one that names the file.
func (f *TLSFiles) certificatesIn(key, path string) ([]*x509.Certificate, error) {
	if err := checkPEMPath(key, path); err != nil {
		return nil, err
	}
	certificates, err := f.certificates.get(path, func() ([]*x509.Certificate, error) { return readCertificates(key, path) })
	if err != nil {
		return nil, keyError{key, err}
	}
	return certificates, nil
}

// wrappedCertificates are the blocks that hold certificates in a form that crypto/x509 does not read,
// with the command that unwraps each.
var wrappedCertificates = map[string]string{
	"TRUSTED CERTIFICATE": "openssl x509", "X509 CERTIFICATE": "openssl x509", "PKCS7": "openssl pkcs7 -print_certs",
}

func readCertificates(key, path string) ([]*x509.Certificate, error) {
	blocks, err := readPEM(key, path)
	if err != nil {
		return nil, err
	}
	var certificates []*x509.Certificate
	for _, block := range blocks {
		if command, wrapped := wrappedCertificates[block.Type]; wrapped {
			return nil, fmt.Errorf("%s: line %d: a %s block cannot be used; convert it with %s", path, block.Line, block.Type, command)
		}
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("%s: line %d: cannot read this certificate: %w", path, block.Line, tlscompat.Explain(err, tlscompat.NoOption))
		}
		certificates = append(certificates, certificate)
	}
	if len(certificates) == 0 {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return certificates, nil
}

// readPrivateKey returns the first private key in a file, as PEM.
func readPrivateKey(path string) ([]byte, error) {
	if err := checkPEMPath("key", path); err != nil {
		return nil, err
	}
	blocks, err := readPEM("key", path)
	if err != nil {
		return nil, keyError{"key", err}
	}
	i := slices.IndexFunc(blocks, func(b pemfile.Block) bool { return strings.HasSuffix(b.Type, "PRIVATE KEY") })
	if i < 0 {
		return nil, keyError{"key", fmt.Errorf("%s holds no PEM private key", path)}
	}
	key := blocks[i]
	if strings.Contains(key.Type, "ENCRYPTED") || strings.Contains(key.Headers["Proc-Type"], "ENCRYPTED") {
		return nil, keyError{"key", fmt.Errorf("%s needs a passphrase; remove it with openssl pkey", path)}
	}
	return pem.EncodeToMemory(key.Block), nil
}

func checkPEMPath(key, path string) error {
	switch {
	case path == "":
		return keyError{key, fmt.Errorf("tls needs both cert and key, and %s is missing", key)}
	case strings.Contains(path, "-----BEGIN"): // the text may be a secret, so it is not repeated
		return keyError{key, fmt.Errorf("%s takes the path of a PEM file, not its text", key)}
	}
	return nil
}

func readPEM(key, path string) ([]pemfile.Block, error) {
	text, err := textfile.Read(path, maxPEMSize)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", key, err)
	}
	blocks, err := pemfile.Decode(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return blocks, nil
}
