package rules

import (
	"bytes"
	"net/http"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

var (
	ifNoneMatch     = message.NewField("If-None-Match", "")
	ifModifiedSince = message.NewField("If-Modified-Since", "")
)

// HasValidator reports whether the origin can be asked if a response still holds.
func HasValidator(response []message.Field) bool {
	return message.Named(response, "ETag") != nil || message.Named(response, "Last-Modified") != nil
}

// WithoutConditions removes, in place, what would keep the origin from sending a whole response.
func WithoutConditions(request []message.Field) []message.Field {
	return slices.DeleteFunc(request, func(f message.Field) bool {
		return isOneOf(f.Name, "If-None-Match", "If-Modified-Since", "If-Range", "Range")
	})
}

// AppendValidators appends the conditions that ask whether a stored response still holds (RFC 9111 §4.3.1).
// Their values point into stored.
func AppendValidators(request, stored []message.Field) []message.Field {
	if f := message.Named(stored, "ETag"); f != nil {
		request = append(request, ifNoneMatch.With(f.Value))
	}
	if f := message.Named(stored, "Last-Modified"); f != nil {
		request = append(request, ifModifiedSince.With(f.Value))
	}
	return request
}

// Confirms reports whether a 304, or a response to HEAD, is about the stored response (RFC 9111 §4.3.4 and §4.3.5).
// If not, it must not update it.
func Confirms(stored, update *message.Head) bool {
	if update.Status != http.StatusNotModified {
		sized := update.Length != message.UnknownLength && stored.Length != message.UnknownLength
		if update.Status != stored.Status || sized && update.Length != stored.Length {
			return false
		}
	}
	// Tags compare weakly, since servers that compress weaken the tag of a 200 and not that of its 304.
	if tag := message.Named(update.Fields, "ETag"); tag != nil {
		if old := message.Named(stored.Fields, "ETag"); old != nil {
			return bytes.Equal(opaqueTag(old.Value), opaqueTag(tag.Value))
		}
	}
	modified, old := message.Named(update.Fields, "Last-Modified"), message.Named(stored.Fields, "Last-Modified")
	return modified == nil || old == nil || bytes.Equal(modified.Value, old.Value)
}

func opaqueTag(tag []byte) []byte { return bytes.TrimPrefix(tag, []byte("W/")) }

// NotModified reports whether a request's conditions make a 304 of a stored response (RFC 9111 §4.3.2).
func NotModified(request []message.Field, stored *message.Head) bool {
	if stored.Status/100 != 2 { // RFC 9110 §13.2.1
		return false
	}
	if message.Named(request, "If-None-Match") != nil {
		return listsTag(request, message.Named(stored.Fields, "ETag"))
	}
	since, ok := dateIn(message.Named(request, "If-Modified-Since"))
	if !ok {
		return false
	}
	f := message.Named(stored.Fields, "Last-Modified")
	if f == nil {
		f = message.Named(stored.Fields, "Date")
	}
	modified, ok := dateIn(f)
	return ok && !modified.After(since)
}

func listsTag(request []message.Field, tag *message.Field) bool {
	for i := range request {
		if !message.EqualFold(request[i].Name, "If-None-Match") {
			continue
		}
		for member := range message.Directives(request[i].Value) {
			if string(member) == "*" || tag != nil && bytes.Equal(opaqueTag(member), opaqueTag(tag.Value)) {
				return true
			}
		}
	}
	return false
}

// WantsRange returns the Range header that applies to a stored response, or nil if the client gets all of it, as when
// its If-Range names another version (RFC 9110 §13.1.5).
func WantsRange(request, stored *message.Head) []byte {
	ranges := message.Named(request.Fields, "Range")
	if ranges == nil || stored.Status != http.StatusOK || request.IsHEAD() {
		return nil
	}
	if condition := message.Named(request.Fields, "If-Range"); condition != nil && !isStrongValidator(condition, stored.Fields) {
		return nil
	}
	return ranges.Value
}

// isStrongValidator takes a date only if the response was made in a later second (RFC 9110 §8.8.2.2).
func isStrongValidator(condition *message.Field, stored []message.Field) bool {
	if bytes.HasSuffix(condition.Value, []byte{'"'}) {
		tag := message.Named(stored, "ETag")
		return tag != nil && condition.Value[0] == '"' && bytes.Equal(condition.Value, tag.Value)
	}
	f := message.Named(stored, "Last-Modified")
	if f == nil || !bytes.Equal(condition.Value, f.Value) {
		return false
	}
	modified, _ := dateIn(f)
	date, _ := dateIn(message.Named(stored, "Date"))
	return date.After(modified)
}
