package config

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// Certificates are the validity of the chains and CA files that listeners and upstreams name.
type Certificates []certificateUse

// A certificateUse is one place that names a file of certificates.
type certificateUse struct {
	at       yamlfile.Path
	file     string
	validity validity
	roles    []role
}

// A role is a job that a certificate does, by which a reload knows what it replaces.
type role struct {
	owner string // a listener's address, or an upstream's name
	job   string
	name  string // the host name that it serves, or the file that it is read from
}

const (
	servesName    = "serves"
	servesOthers  = "serves other names"
	fillsFile     = "fills"
	judgesClients = "judges clients"
	identifiesUs  = "identifies the gateway"
	judgesServers = "judges servers"
)

// Certificates lists those of a valid Config.
func (f *TLSFiles) Certificates(c *Config) Certificates {
	var uses Certificates
	// add passes over a file that cannot be read, which is for the checks to report.
	add := func(at yamlfile.Path, key, path string, judge func([]*x509.Certificate) validity, roles ...role) {
		certificates, err := f.pem.Certificates(key, path)
		if err != nil {
			return
		}
		uses = append(uses, certificateUse{at.Key(key), path, judge(certificates), roles})
	}
	for i, l := range c.Listen {
		at := listenPath.Index(i)
		for j, pair := range l.TLS {
			add(at.Key("tls").Index(j), "cert", pair.Cert, chainValidity, f.serverRoles(l, j)...)
		}
		if l.ClientCerts != nil {
			add(at.Key("client_certs"), "ca", l.ClientCerts.CA, bundleValidity, role{owner: l.Address, job: judgesClients})
		}
	}
	for _, name := range c.upstreamNames() {
		at, u := upstreamsPath.Key(name).Key("tls"), c.Upstreams[name].TLS
		add(at, "cert", u.Cert, chainValidity, role{owner: name, job: identifiesUs})
		add(at, "ca", u.CA, bundleValidity, role{owner: name, job: judgesServers})
	}
	return uses
}

// serverRoles are those of a listener's certificate number i.
func (f *TLSFiles) serverRoles(l Listener, i int) []role {
	path := l.TLS[i].Cert
	roles := []role{{job: fillsFile, name: path}}
	if i == 0 {
		roles = append(roles, role{owner: l.Address, job: servesOthers})
	}
	if certificates, err := f.pem.Certificates("cert", path); err == nil {
		for _, name := range namesIn(certificates[0]) {
			roles = append(roles, role{l.Address, servesName, name})
		}
	}
	return roles
}

// Expiry gives the time at which each file stops being of use.
func (c Certificates) Expiry() map[string]time.Time {
	expiry := make(map[string]time.Time, len(c))
	for _, use := range c {
		earlier, known := expiry[use.file]
		if !known || use.validity.until.Before(earlier) {
			expiry[use.file] = use.validity.until
		}
	}
	return expiry
}

// Problems describes each file that is expired or not yet valid.
func (c Certificates) Problems(now time.Time) []string {
	var problems []string
	for _, use := range c.outOfDate(now) {
		problems = append(problems, use.problem(now))
	}
	return problems
}

// outOfDate has the first use of each file that is not valid.
func (c Certificates) outOfDate(now time.Time) Certificates {
	var uses Certificates
	seen := map[string]bool{}
	for _, use := range c {
		if !use.validity.covers(now) && !seen[use.file] {
			seen[use.file] = true
			uses = append(uses, use)
		}
	}
	return uses
}

func (u certificateUse) problem(now time.Time) string { return u.file + ": " + u.validity.problem(now) }

// CheckReplaces refuses to put a certificate that is not valid in the place of a former one that is.
// One that replaces nothing valid does no harm, and must not hold up other changes.
func (c Certificates) CheckReplaces(former Certificates, now time.Time) error {
	before, after := former.validRoles(now), c.validRoles(now)
	lost := func(r role) bool { return before[r] && !after[r] }
	harmful := slices.DeleteFunc(slices.Clone(c), func(use certificateUse) bool { return !slices.ContainsFunc(use.roles, lost) })
	var errs []error
	for _, problem := range harmful.Problems(now) {
		errs = append(errs, fmt.Errorf("%s, so it does not replace the valid one in use", problem))
	}
	return errors.Join(errs[:min(len(errs), yamlfile.MaxProblems)]...)
}

func (c Certificates) validRoles(now time.Time) map[role]bool {
	roles := map[role]bool{}
	for _, use := range c {
		if use.validity.covers(now) {
			for _, r := range use.roles {
				roles[r] = true
			}
		}
	}
	return roles
}

func (c *Config) warnOfCertificates(r *report) {
	now := time.Now()
	for _, use := range r.files.Certificates(c).outOfDate(now) {
		r.Addf(use.at, "%s, so handshakes that rely on it will fail", use.problem(now))
	}
}
