package rules

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// Invalidated returns the targets that the response to an unsafe request outdates (RFC 9111 §4.4): the request's own,
// and those in Location and Content-Location that have its host and port. An error outdates none.
func Invalidated(scheme, authority, target string, response *message.Head) []string {
	if response.Status < http.StatusOK || response.Status >= http.StatusBadRequest {
		return nil
	}
	targets := []string{target}
	base, err := url.Parse(scheme + "://" + authority + target)
	if err != nil {
		return targets
	}
	for _, f := range response.Fields {
		if !isOneOf(f.Name, "Location", "Content-Location") {
			continue
		}
		if named, err := base.Parse(string(f.Value)); err == nil && sameHost(base, named) {
			targets = append(targets, named.RequestURI())
		}
	}
	return targets
}

// sameHost lets the scheme differ, since a server behind a gateway that ends TLS often names the wrong one.
func sameHost(a, b *url.URL) bool {
	web := b.Scheme == "http" || b.Scheme == "https"
	return web && strings.EqualFold(a.Hostname(), b.Hostname()) && unusualPort(a) == unusualPort(b)
}

func unusualPort(u *url.URL) string {
	port := u.Port()
	if u.Scheme == "http" && port == "80" || u.Scheme == "https" && port == "443" {
		return ""
	}
	return port
}
