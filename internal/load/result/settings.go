package result

import (
	"net/url"
	"slices"
	"strings"
)

// Settings is what a run was asked to do. A body is never kept, only its size.
type Settings struct {
	// Target is the URL, or the name of the scenario or of the file of targets.
	Target string `json:"target"`
	// Scenario says that connections are virtual users, and requests their iterations.
	Scenario bool `json:"scenario,omitempty"`
	// Protocol is a name for people, such as "HTTP/1.1" or "gRPC".
	Protocol string `json:"protocol,omitempty"`
	Method   string `json:"method,omitempty"`
	// Headers holds lines of the form "Name: value".
	Headers     []string `json:"headers,omitempty"`
	BodyBytes   int      `json:"body_bytes,omitempty"`
	Connections int      `json:"connections"`
	Streams     int      `json:"streams"`
	// Rate is the fixed rate asked of this run, which for a shard is its share. It is zero in a closed loop.
	Rate            float64 `json:"rate,omitempty"`
	Requests        uint64  `json:"requests,omitempty"`
	DurationSeconds float64 `json:"duration_seconds,omitempty"`
	RampSeconds     float64 `json:"ramp_seconds,omitempty"`
	WarmupSeconds   float64 `json:"warmup_seconds,omitempty"`
	TimeoutSeconds  float64 `json:"timeout_seconds,omitempty"`
}

const redacted = "REDACTED"

// Any header can carry a credential, so only these keep their values.
var harmlessHeaders = []string{
	"accept", "accept-encoding", "accept-language", "cache-control", "connection", "content-encoding",
	"content-length", "content-type", "grpc-timeout", "host", "range", "te", "transfer-encoding", "user-agent",
}

var secretWords = []string{
	"auth", "bearer", "code", "cookie", "cred", "hash", "hmac", "jwt", "key", "otp", "pass", "pw", "saml", "secret",
	"sess", "sid", "sig", "ticket", "token",
}

func (s Settings) redacted() Settings {
	s.Target = RedactURL(s.Target)
	s.Headers = slices.Clone(s.Headers)
	for i, header := range s.Headers {
		name, _, _ := strings.Cut(header, ":")
		if !slices.Contains(harmlessHeaders, strings.ToLower(strings.TrimSpace(name))) {
			s.Headers[i] = name + ": " + redacted
		}
	}
	return s
}

// RedactURL removes a URL's user information and the values of parameters that look secret. It works on the text, so
// that it also covers templates and URLs that do not parse.
func RedactURL(target string) string {
	target = withoutUserInfo(target)
	start := strings.IndexAny(target, "?#;")
	if start < 0 {
		return target
	}
	var clean strings.Builder
	clean.WriteString(target[:start])
	for rest := target[start:]; rest != ""; {
		end := len(rest)
		if next := strings.IndexAny(rest[1:], "?#;&"); next >= 0 {
			end = next + 1
		}
		if name, value, _ := strings.Cut(rest[:end], "="); value != "" && looksSecret(name, value) {
			clean.WriteString(name + "=" + redacted)
		} else {
			clean.WriteString(rest[:end])
		}
		rest = rest[end:]
	}
	return clean.String()
}

func withoutUserInfo(target string) string {
	start := 0
	if scheme, _, found := strings.Cut(target, "://"); found && !strings.ContainsAny(scheme, "/?#@") {
		start = len(scheme) + len("://")
	}
	authority := target[start:]
	if end := strings.IndexAny(authority, "/?#"); end >= 0 {
		authority = authority[:end]
	}
	return target[:start] + target[start+strings.LastIndexByte(authority, '@')+1:]
}

func looksSecret(name, value string) bool {
	const opaqueLength = 32 // of a 128-bit key in hexadecimal
	if decoded, err := url.QueryUnescape(name); err == nil {
		name = decoded
	}
	name = strings.ToLower(name)
	return slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(name, word) }) ||
		len(value) >= opaqueLength && strings.ContainsAny(value, "0123456789") || strings.Contains(value, "@")
}

// redactText applies RedactURL to the URLs in a message.
func redactText(text string) string {
	words := strings.Split(text, " ")
	for i, word := range words {
		if strings.Contains(word, "://") || strings.Contains(word, "?") {
			words[i] = RedactURL(word)
		}
	}
	return strings.Join(words, " ")
}
