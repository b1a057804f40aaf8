package rules

import (
	"bytes"
	"iter"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

func varyNames(response []message.Field) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for i := range response {
			if !message.EqualFold(response[i].Name, "Vary") {
				continue
			}
			for name := range message.Members(response[i].Value) {
				if !yield(name) {
					return
				}
			}
		}
	}
}

// variesOnAnything is also true of a member that is no name, such as "Accept Cookie", whose meaning is unknown.
func variesOnAnything(response []message.Field) bool {
	for name := range varyNames(response) {
		if string(name) == "*" || !message.IsToken(name) {
			return true
		}
	}
	return false
}

func variesOn(response []message.Field, wanted string) bool {
	for name := range varyNames(response) {
		if message.EqualFold(name, wanted) {
			return true
		}
	}
	return false
}

// AppendVary appends the names in a response's Vary, in lower case and each with a comma after it.
func AppendVary(dst []byte, response []message.Field) []byte {
	for name := range varyNames(response) {
		dst = append(message.AppendLower(dst, name), ',')
	}
	return dst
}

// AppendVariant appends a request's values of the headers in vary, which is from AppendVary. Two requests may share a
// response if they give the same bytes (RFC 9111 §4.1). The separators are bytes that no value may hold.
func AppendVariant(dst, vary []byte, request []message.Field) []byte {
	const present, misspelled, end = 1, 2, 0
	for name := range message.Members(vary) {
		found := false
		for i := range request {
			f := &request[i]
			switch {
			case len(f.Name) != len(name):
				continue
			case message.EqualFold(f.Name, name):
				if found {
					dst = append(dst, lineSeparator(f)...)
				} else {
					dst = append(dst, present)
				}
				found = true
			case message.Alike(f.Name, text(name)): // some servers read X_Tenant as X-Tenant, and some do not
				dst = append(message.AppendLower(append(dst, misspelled), f.Name), misspelled)
				found = false
			default:
				continue
			}
			dst = appendNormalized(dst, f)
		}
		dst = append(dst, end)
	}
	return dst
}

func lineSeparator(f *message.Field) string {
	switch {
	case f.Kind == message.Cookie:
		return "; "
	case isTokenList(f.Name):
		return ","
	}
	return ", "
}

// isTokenList reports whether case and spaces mean nothing in a header. Order does: servers break ties by it.
func isTokenList(name []byte) bool {
	return isOneOf(name, "Accept-Encoding", "Accept-Language", "Accept-Charset")
}

func appendNormalized(dst []byte, f *message.Field) []byte {
	if !isTokenList(f.Name) {
		return append(dst, f.Value...)
	}
	for rest, more := f.Value, true; more; {
		var member []byte
		member, rest, more = bytes.Cut(rest, []byte{','})
		dst = message.AppendLower(dst, message.TrimSpace(member))
		if more {
			dst = append(dst, ',')
		}
	}
	return dst
}
