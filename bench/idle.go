package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/output/figure"
)

// idleConnections holds fullbore's memory for each of so many connections under a bar.
func idleConnections(t traffic, connections int, bar float64) func(*rig) error {
	return func(r *rig) error {
		const warmUp = 500
		s, err := r.newSite(t)
		if err != nil {
			return err
		}
		s.Capacity, s.frugal = warmUp+connections+100, true
		for i, proxy := range r.proxies() {
			server, err := proxy.start(r, s)
			if err != nil {
				return err
			}
			var dialer dialer = new(net.Dialer)
			if t.TLS {
				dialer = &tls.Dialer{Config: trustingAnyone()}
			}
			replies := bufio.NewReader(nil)
			each, all, err := r.idleCost(server, dialer, warmUp, connections, func(c net.Conn) error { return r.ask(c, replies) })
			if err != nil {
				return fmt.Errorf("with %s: %w", proxy.name, err)
			}
			what := "resident memory for a connection, " + proxy.name
			if i == 0 {
				r.noteUnder(what, each, bar, figure.Bytes)
			} else {
				r.note(what, figure.Bytes(each))
			}
			r.note("its whole process", figure.Bytes(all))
			server.stop()
		}
		return nil
	}
}

type dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// idleCost is the growth of resident memory for each connection that has made a request and stays, and its size
// in the end. The first few are not counted: they also page in the program's code.
func (r *rig) idleCost(server *server, dialer dialer, warmUp, connections int, ask func(net.Conn) error) (each, all float64, err error) {
	var open []net.Conn
	var resident []float64
	for _, batch := range []int{warmUp, connections} {
		for range batch {
			c, err := dialer.DialContext(r.ctx, "tcp", server.address)
			if err != nil {
				return 0, 0, err
			}
			defer c.Close()
			open = append(open, c)
			if ask(c) != nil {
				return 0, 0, fmt.Errorf("connection %d got no whole reply; is ulimit -Hn too low?", len(open))
			}
		}
		bytes, err := residentBytes(server.process)
		if err != nil {
			return 0, 0, err
		}
		resident = append(resident, bytes)
	}
	for _, c := range open {
		if err := ask(c); err != nil {
			return 0, 0, fmt.Errorf("an idle connection was not kept: %w", err)
		}
	}
	return (resident[1] - resident[0]) / float64(connections), resident[1], nil
}

func (r *rig) ask(c net.Conn, replies *bufio.Reader) error {
	_ = c.SetDeadline(time.Now().Add(5 * time.Second))
	if _, err := fmt.Fprintf(c, "GET %s HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n", smallTarget, strings.Join(r.headers, "\r\n")); err != nil {
		return err
	}
	replies.Reset(c)
	reply, err := http.ReadResponse(replies, nil)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if n, err := io.Copy(io.Discard, reply.Body); err != nil || reply.StatusCode != http.StatusOK || n != int64(r.reply) {
		return fmt.Errorf("got status %d and %d bytes", reply.StatusCode, n)
	}
	return nil
}
