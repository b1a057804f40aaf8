package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/output/figure"
)

func bigBodies(r *rig) error {
	backend, err := r.startFullbore(r.cores.support, "echo")
	if err != nil {
		return err
	}
	for _, leg := range []struct {
		protocol, scheme string
		size             int64
	}{{"HTTP/1.1", "http://", 10 << 30}, {"HTTP/2", "h2c://", 1 << 30}} {
		gateway, err := r.startFullbore(r.cores.subject, "serve", "--to", leg.scheme+backend.address)
		if err != nil {
			return err
		}
		transport := &http.Transport{Protocols: new(http.Protocols)}
		transport.Protocols.SetHTTP1(leg.scheme == "http://")
		transport.Protocols.SetUnencryptedHTTP2(leg.scheme == "h2c://")
		what := leg.protocol + ", " + figure.Bytes(float64(leg.size))
		for _, direction := range []string{"down", "up"} {
			through, err := r.transfer(transport, gateway, direction, leg.size)
			if err != nil {
				return err
			}
			direct, err := r.transfer(transport, backend, direction, 1<<30)
			if err != nil {
				return err
			}
			r.note(what+" "+direction, fmt.Sprintf("%s/s (with no gateway %s/s)", figure.Bytes(through), figure.Bytes(direct)))
		}
		peak, err := peakResidentBytes(gateway.process)
		if err != nil {
			return err
		}
		r.noteUnder(what+" each way, peak resident memory", peak, 64<<20, figure.Bytes)
	}
	return nil
}

// transfer moves one body from or to an echo backend, checks its size, and returns bytes a second.
func (r *rig) transfer(transport *http.Transport, to *server, direction string, size int64) (float64, error) {
	method, query, body := http.MethodGet, fmt.Sprint("?size=", size), io.Reader(nil)
	if direction == "up" {
		method = http.MethodPut
		query = ""
		body = &filler{size}
	}
	request, err := http.NewRequestWithContext(r.ctx, method, "http://"+to.address+"/"+query, body)
	if err != nil {
		return 0, err
	}
	if body != nil {
		request.ContentLength = size
	}
	began := time.Now()
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	defer reply.Body.Close()
	var whole bool
	if body != nil {
		text, err := io.ReadAll(reply.Body)
		whole = err == nil && strings.Contains(string(text), fmt.Sprintf("a body of %d bytes", size))
	} else {
		n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, reply.Body, make([]byte, 256<<10)) // Discard's own reads are small
		whole = err == nil && n == size
	}
	if !whole {
		return 0, fmt.Errorf("a body of %d bytes did not go %s whole; the status was %s", size, direction, reply.Status)
	}
	return float64(size) / time.Since(began).Seconds(), nil
}

// A filler gives whatever its reader's buffer already holds, which costs nothing.
type filler struct{ left int64 }

func (f *filler) Read(p []byte) (int, error) {
	if f.left == 0 {
		return 0, io.EOF
	}
	n := min(int64(len(p)), f.left)
	f.left -= n
	return int(n), nil
}
