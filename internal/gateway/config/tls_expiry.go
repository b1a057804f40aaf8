package config

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/input/pemfile"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// Certificates holds the validity of each chain and CA file that a Config names.
type Certificates []certificateUse

// A certificateUse is one place that names a file of certificates, or holds one in memory.
type certificateUse struct {
	at yamlfile.Path
	// file is, for a certificate in memory, the same as at.
	file     string
	validity validity
	roles    []role

	// For a managed certificate: there is none yet, and what has gone wrong.
	missing bool
	failure string
}

// A role is a job that a certificate does, by which a reload knows what it replaces.
type role struct {
	kind  roleKind
	owner string // a listener's address, or an upstream's name
	name  string // the host name that it serves, or the file that it is read from
}

type roleKind uint8

const (
	serverCertForName roleKind = iota
	defaultServerCert
	contentOfFile
	clientCA
	upstreamClientCert
	upstreamCA
)

// Certificates lists those of a valid Config.
func (f *TLSFiles) Certificates(c *Config) Certificates {
	list := certificateList{files: &f.pem}
	for i, l := range c.Listen {
		list.addListener(listenPath.Index(i), l)
	}
	for _, name := range c.upstreamNames() {
		u := c.Upstreams[name].TLS
		if u.Cert == "" && u.CA == "" {
			continue
		}
		at := upstreamsPath.Key(name).Key("tls")
		list.addFile(at, "cert", u.Cert, chainValidity, role{kind: upstreamClientCert, owner: name})
		list.addFile(at, "ca", u.CA, bundleValidity, role{kind: upstreamCA, owner: name})
	}
	if c.ACME.CA != "" {
		list.addFile(acmePath, "ca", c.ACME.CA, bundleValidity, role{kind: contentOfFile, name: c.ACME.CA})
	}
	list.addAuthServices(c.Routes)
	return list.uses
}

// A certificateList passes over what cannot be read, which is for the checks to report.
type certificateList struct {
	files *pemfile.Files
	uses  Certificates
}

func (list *certificateList) addFile(at yamlfile.Path, key, path string, validityOf func([]*x509.Certificate) validity, roles ...role) {
	certificates, err := list.files.Certificates(key, path)
	if err == nil {
		list.uses = append(list.uses, certificateUse{at: at.Key(key), file: path, validity: validityOf(certificates), roles: roles})
	}
}

func (list *certificateList) addListener(at yamlfile.Path, l Listener) {
	for i, pair := range l.TLS {
		certificates, err := list.files.Certificates("cert", pair.Cert)
		if err != nil {
			continue
		}
		roles := append(serverRoles(l, certificates[0], i == 0), role{kind: contentOfFile, name: pair.Cert})
		list.addFile(at.Key("tls").Index(i), "cert", pair.Cert, chainValidity, roles...)
	}
	for i, certificate := range l.Certificates {
		chain, err := chainInMemory(certificate)
		if err != nil {
			continue
		}
		item := at.Key("certificates").Index(i)
		roles := serverRoles(l, chain.Leaf, i == 0 && len(l.TLS) == 0)
		list.uses = append(list.uses, certificateUse{at: item, file: string(item), validity: chainValidity(chain.Parsed), roles: roles})
	}
	if l.ClientCerts != nil {
		list.addFile(at.Key("client_certs"), "ca", l.ClientCerts.CA, bundleValidity, role{kind: clientCA, owner: l.Address})
	}
}

// addAuthServices adds the CA files for key sets and forward auth, each once.
func (list *certificateList) addAuthServices(routes []Route) {
	seen := map[string]bool{"": true}
	add := func(route int, method, path string) {
		if !seen[path] {
			seen[path] = true
			list.addFile(routesPath.Index(route).Key("auth").Key(method), "ca", path, bundleValidity, role{kind: contentOfFile, name: path})
		}
	}
	for i := range routes {
		auth := routes[i].Auth
		if auth != nil && auth.JWT != nil {
			add(i, "jwt", auth.JWT.CA)
		}
		if auth != nil && auth.Forward != nil {
			add(i, "forward", auth.Forward.CA)
		}
	}
}

func serverRoles(l Listener, leaf *x509.Certificate, isFirst bool) []role {
	var roles []role
	if isFirst {
		roles = append(roles, role{kind: defaultServerCert, owner: l.Address})
	}
	for _, name := range namesIn(leaf) {
		roles = append(roles, role{kind: serverCertForName, owner: l.Address, name: name})
	}
	return roles
}

// Expiry gives the time at which each file stops being of use.
func (c Certificates) Expiry() map[string]time.Time {
	expiry := make(map[string]time.Time, len(c))
	for _, use := range c {
		if use.missing {
			continue
		}
		earlier, known := expiry[use.file]
		if !known || use.validity.until.Before(earlier) {
			expiry[use.file] = use.validity.until
		}
	}
	return expiry
}

// Problems describes each file that is expired or not yet valid, and each order that has not succeeded.
func (c Certificates) Problems(now time.Time) []string {
	var problems []string
	for _, use := range c.outOfDate(now) {
		problems = append(problems, use.problem(now))
	}
	for _, use := range c {
		if use.failure != "" {
			problems = append(problems, use.failure)
		}
	}
	return problems
}

// outOfDate has the first use of each file that is not valid.
func (c Certificates) outOfDate(now time.Time) Certificates {
	var uses Certificates
	seen := map[string]bool{}
	for _, use := range c {
		if !use.missing && !use.validity.covers(now) && !seen[use.file] {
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
	before := former.validRoles(now)
	after := c.validRoles(now)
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
	c.warnOfACME(r)
	now := time.Now()
	for _, use := range r.files.Certificates(c).outOfDate(now) {
		problem := use.problem(now)
		if use.file == string(use.at) {
			problem = use.validity.problem(now) // the warning starts with its place already
		}
		r.Addf(use.at, "%s, so handshakes that rely on it will fail", problem)
	}
}
