package config

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/input/suggest"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// A Key is the part of a request that tells it from others. In a file it reads client_ip, path,
// header:NAME, cookie:NAME or query:NAME, and in a rate limit also route or api_key.
type Key struct {
	From KeySource
	Name string
}

// A KeySource is where in a request a Key is found.
type KeySource uint8

// The sources of a key. Those from FromHeader on need a name.
const (
	FromClientIP KeySource = iota
	FromPath
	FromRoute
	FromAPIKey
	FromHeader
	FromCookie
	FromQuery
)

var keySources = []string{"client_ip", "path", "route", "api_key", "header", "cookie", "query"}

// UnmarshalText reads a key as a file spells it.
func (k *Key) UnmarshalText(text []byte) error {
	source, name, _ := strings.Cut(string(text), ":")
	from := slices.Index(keySources, source)
	if from < 0 {
		return fmt.Errorf("%q is not client_ip, path, header:NAME, cookie:NAME or query:NAME%s",
			text, suggest.Hint(source, keySources))
	}
	*k = Key{From: KeySource(from), Name: strings.TrimSpace(name)}
	return nil
}

// Check reports whether the source and the name go together.
func (k Key) Check() error {
	if int(k.From) >= len(keySources) {
		return fmt.Errorf("%d is not the source of a key", k.From)
	}
	source := keySources[k.From]
	named := k.From >= FromHeader
	switch {
	case named && k.Name == "":
		return fmt.Errorf("%s needs a name, as in %s:NAME", source, source)
	case !named && k.Name != "":
		return fmt.Errorf("%s takes no name", source)
	case named && k.From != FromQuery && !message.IsToken([]byte(k.Name)):
		return fmt.Errorf("%q is not the name of a %s", k.Name, source)
	}
	return nil
}

// FindKey finds the key in a request's target or headers, or returns nil.
func FindKey(k Key, h *message.Head) []byte {
	path, query, _ := bytes.Cut(h.Target, []byte{'?'})
	switch k.From {
	case FromPath:
		return path
	case FromQuery:
		return pairValue(query, '&', k.Name)
	}
	for i := range h.Fields {
		f := &h.Fields[i]
		if k.From == FromHeader && message.EqualFold(f.Name, k.Name) {
			return f.Value
		}
		if k.From == FromCookie && f.Kind == message.Cookie {
			if value := pairValue(f.Value, ';', k.Name); value != nil {
				return value
			}
		}
	}
	if k.From == FromHeader && message.EqualFold([]byte("host"), k.Name) { // HTTP/2 has no such field
		return h.Authority
	}
	return nil
}

// pairValue finds name=value in a list.
func pairValue(list []byte, separator byte, name string) []byte {
	for len(list) > 0 {
		var pair []byte
		pair, list, _ = bytes.Cut(list, []byte{separator})
		if left, value, _ := bytes.Cut(message.TrimSpace(pair), []byte{'='}); string(left) == name {
			return value
		}
	}
	return nil
}

// checkHashable refuses, for hash_by and split_by, the keys that only a rate limit can use.
func (k Key) checkHashable(r *report, at yamlfile.Path, key string) {
	if k.From == FromRoute || k.From == FromAPIKey {
		r.Addf(at.Key(key), "%s is for rate limits; %s takes client_ip, path, header:NAME, cookie:NAME or query:NAME", keySources[k.From], key)
	}
}
