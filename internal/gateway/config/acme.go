package config

import (
	"errors"
	"fmt"
	"net/mail"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

const acmePath yamlfile.Path = "acme"

// LetsEncrypt is the directory of the default CA.
const LetsEncrypt = "https://acme-v02.api.letsencrypt.org/directory"

// UsesACME reports whether any listener gets certificates by ACME.
func UsesACME(c *Config) bool {
	return slices.ContainsFunc(c.Listen, func(l Listener) bool { return l.ACME })
}

func (c *Config) checkACME(r *report) {
	for i, l := range c.Listen {
		if l.ACME && Relays(l) {
			r.Addf(listenPath.Index(i).Key("acme"), "acme takes its names from routes, which only a listener for HTTP has")
		}
	}
	settings := c.ACME
	refuseEmpty(r, acmePath, "storage", len(settings.Storage), "name a folder, or remove it")
	refuseEmpty(r, acmePath, "directory", len(settings.Directory), "give it a URL, or remove it to use Let's Encrypt")
	refuseEmpty(r, acmePath, "ca", len(settings.CA), "name a PEM file, or remove it to trust the system's authorities")
	if settings.Email != "" && !isBareEmail(settings.Email) {
		r.Addf(acmePath.Key("email"), "%q is not an email address; write one like ops@example.com", settings.Email)
	}
	if settings.Directory != "" {
		r.addError(acmePath.Key("directory"), checkDirectory(settings.Directory))
	}
	if settings.CA != "" {
		_, err := r.files.pem.Authorities(settings.CA)
		r.addError(acmePath, err)
	}
	if settings.Storage != "" {
		r.addError(acmePath.Key("storage"), checkStorage(settings.Storage))
	}
	if UsesACME(c) {
		c.checkStorageIsNotServed(r)
	}
}

// isBareEmail takes only ASCII, since the address goes into a mailto: URL.
func isBareEmail(text string) bool {
	address, err := mail.ParseAddress(text)
	return err == nil && address.Address == text && utf8.RuneCountInString(text) == len(text)
}

func checkDirectory(text string) error {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http":
		return errors.New("directory must be a URL, such as " + LetsEncrypt)
	case u.User != nil:
		return errors.New("directory cannot hold a user or a password")
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	if u.Scheme == "http" && u.Hostname() != "localhost" && !ip.IsLoopback() {
		return errors.New("directory must begin with https://, unless the CA is on this machine")
	}
	return nil
}

// ManagedHosts returns the names that a listener with ACME orders certificates for. c is valid and has its defaults.
func (f *TLSFiles) ManagedHosts(c *Config, l Listener) []string {
	return slices.DeleteFunc(f.uncoveredHosts(c, l), func(host string) bool { return c.ACME.whyNotOrdered(host) != "" })
}

// uncoveredHosts lists, once each, the hosts of a listener's routes for which it has no certificate of its own.
func (f *TLSFiles) uncoveredHosts(c *Config, l Listener) []string {
	covered := map[string]bool{"": true}
	chains, _ := f.serverChains(l) // the checks report an error
	for _, chain := range chains {
		for _, name := range namesIn(chain.Leaf) {
			covered[name] = true
		}
	}
	var hosts []string
	for i := range c.Routes {
		match := &c.Routes[i].Match
		if match.Listener != "" && match.Listener != l.Name {
			continue
		}
		for _, host := range hostPatterns(match.hosts()) {
			host = strings.TrimSuffix(host, ".")
			if !covered[strings.Trim(host, "[]")] && !covered[wildcardFor(host)] {
				covered[host] = true
				hosts = append(hosts, host)
			}
		}
	}
	return hosts
}

// CheckDomain reports why a name cannot get a certificate from the CA.
func CheckDomain(settings ACME, domain string) error {
	host, err := hostPattern(domain)
	if err != nil || domain == "" {
		return fmt.Errorf("%q is not a name; write one like example.com, with no scheme or port", domain)
	}
	if reason := settings.whyNotOrdered(strings.TrimSuffix(host, ".")); reason != "" {
		return fmt.Errorf("no certificate can be ordered for %s, since it is %s", domain, reason)
	}
	return nil
}

// whyNotOrdered is empty for a host that the CA can be asked about.
func (a ACME) whyNotOrdered(host string) string {
	_, notIP := netip.ParseAddr(strings.Trim(host, "[]"))
	switch {
	case strings.HasPrefix(host, "*."):
		return "a wildcard"
	case notIP == nil:
		return "an IP address"
	case (a.Directory == "" || a.Directory == LetsEncrypt) && isPrivateName(host):
		return "a private name, which Let's Encrypt cannot reach"
	}
	return ""
}

func isPrivateName(host string) bool {
	suffixes := []string{".localhost", ".local", ".internal", ".home.arpa", ".test", ".example", ".invalid"}
	return !strings.Contains(host, ".") || slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(host, suffix) })
}

func (c *Config) warnOfACME(r *report) {
	if !UsesACME(c) {
		if c.ACME != (ACME{}) {
			r.Addf(acmePath, "no listener has acme: true, so no certificate is ordered")
		}
		return
	}
	for i, name := range c.listenerNames() {
		l := c.Listen[i]
		l.Name = name
		if !l.ACME {
			continue
		}
		at := listenPath.Index(i).Key("acme")
		hosts := r.files.uncoveredHosts(c, l)
		if len(hosts) == 0 && !hasOwnCertificates(l) {
			r.Addf(at, "no route of this listener names a host, so it gets no certificate; give one a match.host")
		}
		for _, host := range hosts {
			if reason := c.ACME.whyNotOrdered(host); reason != "" {
				r.Addf(at, "no certificate is ordered for %s, since it is %s; give the listener one under tls", host, reason)
			}
		}
	}
}
