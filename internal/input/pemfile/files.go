package pemfile

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/tlscompat"
	"github.com/fullbore-go/fullbore/internal/input/textfile"
)

const maxFileSize = 8 << 20

// Files reads each PEM file once, however often it is named. It never notices a change, so each reload
// takes a new one. The zero value is ready, for one goroutine.
type Files struct {
	certificates memo[string, []*x509.Certificate]
	bundles      memo[string, *x509.CertPool]
	chains       memo[[2]string, *Chain]
}

// A Chain is a certificate with its intermediates and its key. It is shared, and must not be changed.
type Chain struct {
	tls.Certificate
	// Parsed has the leaf first, and then its issuers.
	Parsed []*x509.Certificate
}

// A FileError says which of several files is at fault.
type FileError struct {
	// Role is "ca", "cert" or "key".
	Role string
	Err  error
}

func (e FileError) Error() string { return e.Err.Error() }

func (e FileError) Unwrap() error { return e.Err }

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

// Authorities reads a file of certificates to trust.
func (f *Files) Authorities(path string) (*x509.CertPool, error) {
	return f.bundles.get(path, func() (*x509.CertPool, error) {
		authorities, err := f.Certificates("ca", path)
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

// KeyPair reads a certificate chain and its private key, which may share a file.
func (f *Files) KeyPair(certPath, keyPath string) (*Chain, error) {
	return f.chains.get([2]string{certPath, keyPath}, func() (*Chain, error) {
		certificates, certErr := f.Certificates("cert", certPath)
		keyPEM, keyErr := readPrivateKey(keyPath)
		if err := errors.Join(certErr, keyErr); err != nil {
			return nil, err
		}
		id := idOf(certificates, keyPEM)
		if chain := chainInUse(id); chain != nil {
			return chain, nil
		}
		leaf := certificates[0]
		pair, err := tls.X509KeyPair(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf.Raw}), keyPEM)
		if err != nil {
			cause := strings.TrimPrefix(err.Error(), "tls: ")
			if len(certificates) > 1 && leaf.IsCA {
				cause += "; the key's own certificate goes first in the file, and its issuers after it"
			}
			return nil, FileError{"key", fmt.Errorf("cannot use %s with %s: %s", keyPath, certPath, cause)}
		}
		pair.Leaf = leaf
		for _, issuer := range certificates[1:] {
			pair.Certificate = append(pair.Certificate, issuer.Raw)
		}
		chain := &Chain{pair, certificates}
		rememberChain(id, chain)
		return chain, nil
	})
}

// Certificates returns all the certificates in a file, and at least one. role is for the FileError.
func (f *Files) Certificates(role, path string) ([]*x509.Certificate, error) {
	if err := checkPEMPath(role, path); err != nil {
		return nil, err
	}
	certificates, err := f.certificates.get(path, func() ([]*x509.Certificate, error) { return readCertificates(role, path) })
	if err != nil {
		return nil, FileError{role, err}
	}
	return certificates, nil
}

// wrappedCertificates are the blocks that hold certificates in a form that crypto/x509 does not read,
// with the command that unwraps each.
var wrappedCertificates = map[string]string{
	"TRUSTED CERTIFICATE": "openssl x509", "X509 CERTIFICATE": "openssl x509", "PKCS7": "openssl pkcs7 -print_certs",
}

func readCertificates(role, path string) ([]*x509.Certificate, error) {
	blocks, err := readPEM(role, path)
	if err != nil {
		return nil, err
	}
	var certificates []*x509.Certificate
	for _, block := range blocks {
		command, wrapped := wrappedCertificates[block.Type]
		if wrapped {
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
		return nil, FileError{"key", err}
	}
	i := slices.IndexFunc(blocks, func(b Block) bool { return strings.HasSuffix(b.Type, "PRIVATE KEY") })
	if i < 0 {
		return nil, FileError{"key", fmt.Errorf("%s holds no PEM private key", path)}
	}
	key := blocks[i]
	if strings.Contains(key.Type, "ENCRYPTED") || strings.Contains(key.Headers["Proc-Type"], "ENCRYPTED") {
		return nil, FileError{"key", fmt.Errorf("%s needs a passphrase; remove it with openssl pkey", path)}
	}
	return pem.EncodeToMemory(key.Block), nil
}

func checkPEMPath(role, path string) error {
	switch {
	case path == "":
		return FileError{role, fmt.Errorf("tls needs both cert and key, and %s is missing", role)}
	case strings.Contains(path, "-----BEGIN"): // the text may be a secret, so it is not repeated
		return FileError{role, fmt.Errorf("%s takes the path of a PEM file, not its text", role)}
	}
	return nil
}

func readPEM(role, path string) ([]Block, error) {
	text, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", role, err)
	}
	blocks, err := Decode(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return blocks, nil
}
