package main

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
)

// HTTP/2 and gRPC traffic has this many connections, and streams on each.
const h2Connections, h2Streams = "8", "32"

// traffic is what h2load sends in one round. The files in peers/ read the exported fields.
type traffic struct {
	requests    int
	connections int      // of HTTP/1.1, if not the run's
	targets     []string // taken in turn, in place of the usual one

	TLS, HTTP2, GRPC, Bulk, Upload bool
	churn                          bool
	elapsed                        bool // see contender
}

// through is the contender whose cost is what server spends on the traffic.
func (r *rig) through(name string, server *server, t traffic) contender {
	c := r.h2load(server.address, t)
	c.name = name
	c.core = r.cores.support
	c.server = server
	c.elapsed = t.elapsed
	return c
}

var (
	h2loadSuccesses = regexp.MustCompile(`status codes: (\d+) 2xx`)
	h2loadBodyBytes = regexp.MustCompile(`\((\d+)\) data`)
)

// h2load is the contender whose cost is what h2load itself spends on the traffic.
func (r *rig) h2load(address string, t traffic) contender {
	args := []string{"h2load", "-n", strconv.Itoa(t.requests), "--tls13-ciphers=TLS_AES_128_GCM_SHA256"}
	if t.HTTP2 {
		args = append(args, "-c", h2Connections, "-m", h2Streams)
	} else {
		args = append(args, "--h1", "-c", strconv.Itoa(cmp.Or(t.connections, r.connections)))
	}
	scheme, targets, size := "http://", []string{smallTarget}, int(r.reply)
	if t.TLS {
		scheme = "https://"
	}
	switch {
	case t.GRPC:
		targets, size = []string{grpcTarget}, grpcReplySize
		args = append(args, "-d", grpcRequestFile, "-H", "content-type: application/grpc", "-H", "te: trailers")
	case t.Bulk:
		targets, size = []string{bulkTarget}, bulkSize
	case t.Upload:
		args = append(args, "-d", uploadFile)
	case t.churn:
		args = append(args, "-H", "Connection: close")
	case t.targets != nil:
		targets = t.targets
	}
	args = append(args, r.headerFlags()...)
	for _, target := range targets {
		args = append(args, scheme+address+target)
	}
	return contender{name: "h2load", driver: args, core: r.cores.subject, done: func(output string) (int, error) {
		if got := number(h2loadBodyBytes, output); got != t.requests*size {
			return 0, fmt.Errorf("the bodies had %d bytes, not %d", got, t.requests*size)
		}
		return exactly(t.requests, h2loadSuccesses)(output)
	}}
}

func (r *rig) headerFlags() (flags []string) {
	for _, header := range r.headers {
		flags = append(flags, "-H", header)
	}
	return flags
}

// number is the pattern's first group in text, or 0.
func number(pattern *regexp.Regexp, text string) (n int) {
	if found := pattern.FindStringSubmatch(text); found != nil {
		n, _ = strconv.Atoi(found[1])
	}
	return n
}

// exactly is a contender's done, for a driver that prints how many requests succeeded.
func exactly(requests int, successes *regexp.Regexp) func(output string) (int, error) {
	return func(output string) (int, error) {
		if got := number(successes, output); got != requests {
			return 0, fmt.Errorf("%d of %d requests succeeded", got, requests)
		}
		return requests, nil
	}
}
