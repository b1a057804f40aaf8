package config

import (
	"crypto/x509"
	"fmt"
)

// A ManagedCertificate is the present state of one host's certificate from ACME.
type ManagedCertificate struct {
	Host string
	// File is where the chain is stored. Chain is empty until there is one.
	File  string
	Chain []*x509.Certificate
	// Failure is that of the last attempt to get or renew it, or nil.
	Failure error
}

// With returns a copy of c that also has the managed certificates.
func (c Certificates) With(managed []ManagedCertificate) Certificates {
	c = c[:len(c):len(c)]
	for _, m := range managed {
		use := certificateUse{at: acmePath, file: m.File, missing: len(m.Chain) == 0}
		if !use.missing {
			use.validity = chainValidity(m.Chain)
		}
		switch {
		case use.missing && m.Failure != nil:
			use.failure = fmt.Sprintf("%s has no certificate: %v", m.Host, m.Failure)
		case use.missing:
			use.failure = m.Host + " has no certificate yet"
		case m.Failure != nil:
			use.failure = fmt.Sprintf("The certificate for %s could not be renewed: %v", m.Host, m.Failure)
		}
		c = append(c, use)
	}
	return c
}
