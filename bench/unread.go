package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/fullbore-go/fullbore/internal/output/figure"
)

const unreadConnections, unreadOnEach = 100, 100

func unreadStreams(r *rig) error {
	for _, upstream := range [][2]string{{"HTTP/2", "h2c://"}, {"HTTP/1.1", "http://"}} {
		peak, err := r.unreadPeak(upstream[1])
		if err != nil {
			return fmt.Errorf("from an %s backend: %w", upstream[0], err)
		}
		r.noteUnder("peak resident memory, from an "+upstream[0]+" backend", peak, 768<<20, figure.Bytes)
	}
	return nil
}

func (r *rig) unreadPeak(scheme string) (float64, error) {
	backend, err := r.startFullbore(r.cores.support, "echo")
	if err != nil {
		return 0, err
	}
	defer backend.stop()
	gateway, err := r.startFullbore(r.cores.subject, "serve", "--to", scheme+backend.address)
	if err != nil {
		return 0, err
	}
	defer gateway.stop()
	opening := unreadOpening()
	for opened := 1; opened <= unreadConnections; opened++ {
		c, err := net.Dial("tcp", gateway.address)
		if err != nil {
			return 0, err
		}
		defer c.Close()
		if _, err := c.Write(opening); err != nil {
			return 0, err
		}
		if opened%20 == 0 { // all at once would overflow the backend's queue of new connections
			if err := r.awaitStreams(opened*unreadOnEach, gateway, backend); err != nil {
				return 0, err
			}
		}
	}
	peak, err := settledPeak(gateway)
	if err != nil {
		return 0, err
	}
	return peak, r.awaitStreams(unreadConnections*unreadOnEach, gateway, backend)
}

// unreadOpening is all that a client sends: its requests for endless replies, and never any credit.
func unreadOpening() []byte {
	out := bytes.NewBufferString(http2.ClientPreface)
	var block bytes.Buffer
	frames, fields := http2.NewFramer(out, nil), hpack.NewEncoder(&block)
	_ = frames.WriteSettings() // writing to memory cannot fail
	for i := range uint32(unreadOnEach) {
		block.Reset()
		for _, f := range [][2]string{{":method", "GET"}, {":scheme", "http"}, {":authority", "localhost"}, {":path", "/?size=1GiB"}} {
			_ = fields.WriteField(hpack.HeaderField{Name: f[0], Value: f[1]})
		}
		_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 2*i + 1, BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true})
	}
	return out.Bytes()
}

// settledPeak waits until a server's memory has stopped growing.
func settledPeak(s *server) (float64, error) {
	var before float64
	for range 30 {
		peak, err := peakResidentBytes(s.process)
		if err != nil || peak < before*1.002 {
			return peak, err
		}
		before = peak
		time.Sleep(time.Second)
	}
	return 0, fmt.Errorf("resident memory was still growing at %s", figure.Bytes(before))
}

// awaitStreams waits until so many streams are open at both servers.
func (r *rig) awaitStreams(streams int, gateway, backend *server) error {
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		gatewayText, gatewayErr := r.scrape(gateway)
		backendText, backendErr := r.scrape(backend)
		atGateway, atBackend := number(inFlightGauge, gatewayText), number(inFlightGauge, backendText)
		if err := errors.Join(gatewayErr, backendErr); err != nil || atGateway == streams && atBackend == streams {
			return err
		}
		if failures := failureCounter.FindAllString(gatewayText, -1); failures != nil || time.Now().After(deadline) {
			return fmt.Errorf("of %d streams, %d are open at the gateway and %d at the backend\n%s", streams, atGateway, atBackend, strings.Join(failures, "\n"))
		}
	}
}

var (
	inFlightGauge  = regexp.MustCompile(`(?m)^fullbore_requests_in_flight (\d+)$`)
	failureCounter = regexp.MustCompile(`(?m)^fullbore_errors_total.* [1-9].*$`)
)

func (r *rig) scrape(s *server) (metrics string, err error) {
	request, err := http.NewRequestWithContext(r.ctx, http.MethodGet, "http://"+s.admin+"/metrics", nil)
	if err != nil {
		return "", err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	return string(text), err
}
