package urllist

import (
	"errors"
	"fmt"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/engine/pattern"
)

// maxURL is longer than any cache takes.
const maxURL = 32 << 10

var (
	errNotURL      = errors.New("not a URL that starts with http:// or https://")
	errSeveral     = errors.New("a tab, a line break or another URL follows the URL; put each on a line of its own")
	errCredentials = errors.New("the URL holds credentials; send them with -H 'Authorization: …'")

	// What browsers escape besides spaces, controls and non-ASCII (the URL Standard, §1.3).
	pathEscapes  = strings.NewReplacer(`"`, "%22", "<", "%3C", ">", "%3E", "`", "%60", "{", "%7B", "}", "%7D", `\`, "/")
	queryEscapes = strings.NewReplacer(`"`, "%22", "<", "%3C", ">", "%3E", "'", "%27")
)

// A URL is spelled as a browser would send it, which is how a cache knows it.
type URL string

// ParseURL reads a URL as a person or a site wrote it.
func ParseURL(text string) (URL, error) {
	text = strings.TrimSpace(text)
	if !looksLikeURL(text) {
		return "", errNotURL
	}
	if len(text) > maxURL {
		return "", fmt.Errorf("the URL is longer than %d bytes", maxURL)
	}
	text, _, _ = strings.Cut(text, "#")
	text = strings.TrimSpace(text)
	if strings.ContainsAny(text, "\t\r\n") || strings.Contains(text, " http://") || strings.Contains(text, " https://") {
		return "", errSeveral
	}
	e, err := endpoint.Parse(text)
	switch {
	case err != nil:
		return "", err
	case e.User != nil:
		return "", errCredentials
	}
	path, query, hasQuery := strings.Cut(e.Target, "?")
	target := withoutDots(pathEscapes.Replace(path))
	if hasQuery {
		target += "?" + queryEscapes.Replace(query)
	}
	return URL(e.Scheme() + "://" + e.Authority() + target), nil
}

var schemeStart = pattern.Lazy(`^[A-Za-z][A-Za-z0-9+.-]*:`)

// Resolve reads a reference that was found at u (RFC 3986 §5.2). It joins texts, since net/url would
// spell the result otherwise than a browser.
func (u URL) Resolve(reference string) (URL, error) {
	reference = strings.TrimSpace(reference)
	scheme, authority, target := u.Parts()
	path, _, _ := strings.Cut(target, "?")
	site := scheme + "://" + authority
	switch {
	case reference == "", reference[0] == '#', schemeStart().MatchString(reference):
		return ParseURL(reference)
	case strings.HasPrefix(reference, "//"):
		return ParseURL(scheme + ":" + reference)
	case reference[0] == '/':
		return ParseURL(site + reference)
	case reference[0] == '?':
		return ParseURL(site + path + reference)
	}
	return ParseURL(site + path[:strings.LastIndexByte(path, '/')+1] + reference)
}

func looksLikeURL(text string) bool {
	scheme, _, found := strings.Cut(text[:min(len(text), len("https://"))], "://")
	return found && (strings.EqualFold(scheme, "http") || strings.EqualFold(scheme, "https"))
}

func withoutDots(path string) string {
	if !strings.Contains(path, "/.") && !strings.Contains(path, "/%2") {
		return path
	}
	var kept []string
	segments := strings.Split(path[1:], "/")
	for i, segment := range segments {
		switch strings.ReplaceAll(strings.ToLower(segment), "%2e", ".") {
		case "..":
			kept = kept[:max(len(kept)-1, 0)]
		case ".":
		default:
			kept = append(kept, segment)
			continue
		}
		if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	return "/" + strings.Join(kept, "/")
}

// Parts returns the scheme, the host with any port, and the path with any query.
func (u URL) Parts() (scheme, authority, target string) {
	scheme, rest, _ := strings.Cut(string(u), "://")
	slash := strings.IndexByte(rest, '/')
	return scheme, rest[:slash], rest[slash:]
}

// IsSecure reports whether the scheme is https.
func (u URL) IsSecure() bool { return strings.HasPrefix(string(u), "https:") }

// Authority is the host, with the port unless it is the scheme's.
func (u URL) Authority() string {
	_, authority, _ := u.Parts()
	return authority
}

// HostPort returns the host, without brackets, and the port to dial.
func (u URL) HostPort() (host, port string) {
	scheme, host, _ := u.Parts()
	port = "80"
	if scheme == "https" {
		port = "443"
	}
	if colon := strings.LastIndexByte(host, ':'); colon > strings.LastIndexByte(host, ']') {
		host, port = host[:colon], host[colon+1:]
	}
	return strings.Trim(host, "[]"), port
}
