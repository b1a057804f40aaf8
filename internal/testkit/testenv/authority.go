package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"testing"
	"time"
)

// An Issued is a certificate and its key, as PEM text. Any of them can issue others.
type Issued struct {
	Cert, Key string

	parsed *x509.Certificate
	key    *ecdsa.PrivateKey
}

// Issue makes a certificate for a name, valid between two times that are given from now. Without an
// issuer it signs itself.
func Issue(t testing.TB, issuer *Issued, name string, from, until time.Duration) *Issued {
	t.Helper()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name},
		NotBefore: time.Now().Add(from), NotAfter: time.Now().Add(until),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(t, err)
	if issuer == nil {
		issuer = &Issued{parsed: template, key: key}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, issuer.parsed, key.Public(), issuer.key)
	Must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	Must(t, err)
	parsed, err := x509.ParseCertificate(certDER)
	Must(t, err)
	return &Issued{
		Cert:   string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		Key:    string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
		parsed: parsed, key: key,
	}
}

// Parsed is the certificate.
func (i *Issued) Parsed() *x509.Certificate { return i.parsed }
