package cache

import (
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend/cache/rules"
)

// Purge drops the responses with a tag of the request's Surrogate-Key, or without that header those of its URL.
// It reports whether there were any.
func (l *Local) Purge(h *message.Head) (found bool) {
	if message.Named(h.Fields, "Surrogate-Key") == nil {
		return l.purgeURL(h.Authority, h.Target)
	}
	for tag := range rules.Tags(h.Fields) {
		tagged := l.store.PurgeTag(tag)
		found = found || tagged
	}
	l.Sweep() // a first step now, since a response's other tags are found until it is swept
	return found
}

// Invalidate drops what the response to an unsafe request outdates (RFC 9111 §4.4).
func (l *Local) Invalidate(scheme string, authority, target []byte, response *message.Head) {
	for _, outdated := range rules.Invalidated(scheme, string(authority), string(target), response) {
		l.purgeURL(authority, []byte(outdated))
	}
}

func (l *Local) purgeURL(authority, target []byte) (found bool) {
	key := &l.query.key
	key.URL = appendURL(key.URL[:0], false, authority, target)
	plainLength := len(key.URL)
	found = l.store.PurgeURL(key.URL)
	key.URL = appendURL(key.URL[:0], true, authority, target)
	if len(key.URL) == plainLength {
		return found
	}
	return l.store.PurgeURL(key.URL) || found // the port is one scheme's own
}
