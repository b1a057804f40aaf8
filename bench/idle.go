package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/figure"
)

func idleConnections(r *rig) error {
	const warmUp, connections = 500, 8000
	s, err := r.newSite(traffic{})
	if err != nil {
		return err
	}
	s.Capacity = warmUp + connections + 100
	for i, proxy := range proxies {
		server, err := proxy.start(r, s)
		if err != nil {
			return err
		}
		replies := bufio.NewReader(nil)
		each, err := r.idleCost(server, warmUp, connections, func(c net.Conn) error { return r.ask(c, replies) })
		if err != nil {
			return fmt.Errorf("with %s: %w", proxy.name, err)
		}
		if what := "resident memory for a connection, " + proxy.name; i == 0 {
			r.noteUnder(what, each, 2<<10, figure.Bytes)
		} else {
			r.note(what, figure.Bytes(each))
		}
	}
	return nil
}

// idleCost is the growth of resident memory for each connection that has made a request and stays.
// The first few are not counted: they also page in the program's code.
func (r *rig) idleCost(server *server, warmUp, connections int, ask func(net.Conn) error) (float64, error) {
	var open []net.Conn
	var resident []float64
	for _, batch := range []int{warmUp, connections} {
		for range batch {
			c, err := new(net.Dialer).DialContext(r.ctx, "tcp", server.address)
			if err != nil {
				return 0, err
			}
			defer c.Close()
			if open = append(open, c); ask(c) != nil {
				return 0, fmt.Errorf("connection %d got no whole reply; is ulimit -Hn too low?", len(open))
			}
		}
		bytes, err := residentBytes(server.process)
		if err != nil {
			return 0, err
		}
		resident = append(resident, bytes)
	}
	for _, c := range open {
		if err := ask(c); err != nil {
			return 0, fmt.Errorf("an idle connection was not kept: %w", err)
		}
	}
	return (resident[1] - resident[0]) / float64(connections), nil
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
