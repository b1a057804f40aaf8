package files

import (
	"bytes"
	"net/http"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// conditions are the headers by which a request narrows what it wants. Each is nil if it is absent.
type conditions struct {
	ifMatch, ifNoneMatch, ifModifiedSince, ifUnmodifiedSince, ifRange, ranges *message.Field
}

func (c *conditions) read(fields []message.Field) {
	for i := range fields {
		f := &fields[i]
		if f.Kind != message.Other || len(f.Name) == 0 {
			continue
		}
		switch first := message.Lower(f.Name[0]); {
		case first != 'i' && first != 'r':
		case message.EqualFold(f.Name, "range"):
			c.ranges = f
		case message.EqualFold(f.Name, "if-none-match"):
			c.ifNoneMatch = f
		case message.EqualFold(f.Name, "if-modified-since"):
			c.ifModifiedSince = f
		case message.EqualFold(f.Name, "if-range"):
			c.ifRange = f
		case message.EqualFold(f.Name, "if-match"):
			c.ifMatch = f
		case message.EqualFold(f.Name, "if-unmodified-since"):
			c.ifUnmodifiedSince = f
		}
	}
}

// status is 412, 304 or 200, by the order of RFC 9110 §13.2.2.
func (c *conditions) status(fields []message.Field, v *variant) int {
	if c.ifMatch != nil {
		if !listsTag(fields, "if-match", v.etag.Value, strong) {
			return http.StatusPreconditionFailed
		}
	} else if since, ok := v.dateIn(c.ifUnmodifiedSince); ok && v.modified.After(since) {
		return http.StatusPreconditionFailed
	}
	if c.ifNoneMatch != nil {
		if listsTag(fields, "if-none-match", v.etag.Value, weak) {
			return http.StatusNotModified
		}
	} else if since, ok := v.dateIn(c.ifModifiedSince); ok && !v.modified.After(since) {
		return http.StatusNotModified
	}
	return http.StatusOK
}

// wantsRanges is false if the client's copy is of another version (RFC 9110 §13.1.5).
func (c *conditions) wantsRanges(v *variant) bool {
	if c.ranges == nil {
		return false
	}
	if c.ifRange == nil || bytes.Equal(c.ifRange.Value, v.etag.Value) {
		return true
	}
	date, ok := v.dateIn(c.ifRange)
	return ok && date.Equal(v.modified)
}

// dateIn reads a header that may be nil. A date that is malformed, or that the file has none to compare with, is ignored.
func (v *variant) dateIn(f *message.Field) (date time.Time, ok bool) {
	switch {
	case f == nil || v.modified.IsZero():
		return time.Time{}, false
	case bytes.Equal(f.Value, v.lastModified.Value): // as browsers send it, and parsing would allocate
		return v.modified, true
	}
	date, err := http.ParseTime(string(f.Value))
	return date, err == nil
}

// A comparison is one of the two in RFC 9110 §8.8.3.2.
type comparison uint8

const (
	strong comparison = iota
	weak
)

// listsTag may split lists at every comma, since our tags have none.
func listsTag(fields []message.Field, name string, tag []byte, by comparison) bool {
	for i := range fields {
		if !message.EqualFold(fields[i].Name, name) {
			continue
		}
		for member := range message.Members(fields[i].Value) {
			if by == weak {
				member = bytes.TrimPrefix(member, []byte("W/"))
			}
			if string(member) == "*" || bytes.Equal(member, tag) {
				return true
			}
		}
	}
	return false
}
