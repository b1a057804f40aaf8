package httppool

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"sync"
)

// ErrTooLarge is wrapped in the error that [ReadBody] returns for a body over
// its limit.
var ErrTooLarge = errors.New("httppool: response body too large")

const (
	// discardLimit is about where reading on costs more than a new connection.
	discardLimit = 1 << 20
	// keepLimit stops one huge body from holding its memory in the pool.
	keepLimit = 4 << 20
)

// A bodyReader is pooled whole, so that reading a body allocates nothing.
type bodyReader struct {
	source io.LimitedReader
	buffer bytes.Buffer
}

var bodyReaders = sync.Pool{New: func() any { return new(bodyReader) }}

// ReadBody reads resp's body into a pooled buffer, closes it, and returns the
// result of calling use with the bytes. They are valid only until use returns.
//
// If reading fails, or the body has more than limit bytes, use is not called.
func ReadBody(resp *http.Response, limit int64, use func(body []byte) error) error {
	r := bodyReaders.Get().(*bodyReader)
	defer r.release()
	// One byte more tells a body at the limit from a body beyond it.
	r.source = io.LimitedReader{R: resp.Body, N: min(limit, math.MaxInt64-1) + 1}
	n, err := r.buffer.ReadFrom(&r.source)
	resp.Body.Close()
	if n > limit {
		return fmt.Errorf("%w: over %d bytes", ErrTooLarge, limit)
	}
	if err != nil {
		return err
	}
	return use(r.buffer.Bytes())
}

// DiscardBody reads resp's body to its end and closes it, so that the
// connection can be used again. After 1 MiB it stops and gives the connection
// up, which is not an error. It waits for a slow body as long as the request's
// context allows.
func DiscardBody(resp *http.Response) error {
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusSwitchingProtocols {
		return nil // the body is the connection itself, and has no end to wait for
	}
	r := bodyReaders.Get().(*bodyReader)
	defer r.release()
	r.source = io.LimitedReader{R: resp.Body, N: discardLimit + 1}
	_, err := io.Copy(io.Discard, &r.source)
	return err
}

func (r *bodyReader) release() {
	if r.buffer.Cap() > keepLimit {
		return
	}
	r.source.R = nil
	r.buffer.Reset()
	bodyReaders.Put(r)
}
