package rules

import (
	"bytes"
	"iter"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// Stores reports whether a response's header is kept for other clients (RFC 9111 §3.1). Age is not: a hit has its own.
func Stores(f *message.Field) bool {
	return !f.Kind.HopByHop() &&
		!isOneOf(f.Name, "Set-Cookie", "Set-Cookie2", "Age", "Authentication-Info", "Proxy-Authentication-Info")
}

// InNotModified reports whether a stored header goes into a 304 (RFC 9110 §15.4.5).
func InNotModified(f *message.Field) bool {
	return !describesBytes(f.Name) && !isOneOf(f.Name, "Content-Type", "Content-Language") || message.EqualFold(f.Name, "ETag")
}

// describesBytes reports whether a header is true only of the very body that came with it.
func describesBytes(name []byte) bool {
	return isOneOf(name, "Content-Length", "Content-Encoding", "Content-Range", "Content-MD5", "Content-Digest", "ETag")
}

// AppendUpdated appends the stored headers, as a 304 or a response to HEAD changes them (RFC 9111 §3.2). The result is
// what the client that asked gets, and what Admit judges. Like any response's, it is stored through Stores.
func AppendUpdated(dst, stored, update []message.Field) []message.Field {
	for _, f := range stored {
		replaced := slices.ContainsFunc(update, func(u message.Field) bool { return message.EqualFold(u.Name, f.Name) })
		// The old Date would make a response that was just confirmed as old as before.
		if describesBytes(f.Name) || !replaced && !message.EqualFold(f.Name, "Date") {
			dst = append(dst, f)
		}
	}
	for _, f := range update {
		if !describesBytes(f.Name) {
			dst = append(dst, f)
		}
	}
	return dst
}

// Tags yields the words of every Surrogate-Key, in a response or in a PURGE.
func Tags(fields []message.Field) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for i := range fields {
			if !message.EqualFold(fields[i].Name, "Surrogate-Key") {
				continue
			}
			for tag := range bytes.FieldsSeq(fields[i].Value) {
				if !yield(tag) {
					return
				}
			}
		}
	}
}
