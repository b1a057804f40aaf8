package main

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	fullboreSuccesses = regexp.MustCompile(`"succeeded":\s*(\d+)`)
	wrkRequests       = regexp.MustCompile(`(\d+) requests in `)
	heySuccesses      = regexp.MustCompile(`\[200\]\s+(\d+) responses`)
	ghzSuccesses      = regexp.MustCompile(`\[OK\]\s+(\d+) responses`)
)

func loadingHTTP(r *rig) error {
	const requests = 80_000
	origin, err := r.startHTTPOrigin(false)
	if err != nil {
		return err
	}
	url, connections := "http://"+origin+smallTarget, strconv.Itoa(r.connections)
	contenders := []contender{
		r.fullboreLoad(requests, url, "-c", connections),
		r.generator("wrk", wrkDone, slices.Concat([]string{"-t", "1", "-d", "3s", "-c", connections}, r.headerFlags(), []string{url})...),
		r.h2load(origin, traffic{requests: requests}),
	}
	if _, err := findProgram("hey"); err == nil {
		requests := requests / 4 / r.connections * r.connections // it gives each connection the same whole number
		args := slices.Concat([]string{"-n", strconv.Itoa(requests), "-c", connections}, r.headerFlags(), []string{url})
		contenders = append(contenders, r.generator("hey", exactly(requests, heySuccesses), args...))
	}
	return r.compare(1, contenders...)
}

// loadingGRPC gives h2load a head start: it posts ready-made bytes and reads no gRPC status.
func loadingGRPC(r *rig) error {
	const requests = 50_000
	origin, err := r.startGRPCOrigin()
	if err != nil {
		return err
	}
	contenders := []contender{
		r.fullboreLoad(requests, "grpc://"+origin+grpcTarget, "-c", h2Connections, "-m", h2Streams),
		r.h2load(origin, traffic{requests: requests, HTTP2: true, GRPC: true}),
	}
	if _, err := findProgram("ghz"); err == nil {
		const requests = requests / 5
		contenders = append(contenders, r.generator("ghz", exactly(requests, ghzSuccesses),
			"--insecure", "--call", grpcTarget[1:], "-d", "{}", "--connections", h2Connections, "-c", "256", "-n", strconv.Itoa(requests), origin))
	}
	return r.compare(1, contenders...)
}

// generator is a contender whose own CPU time counts, start-up included.
func (r *rig) generator(program string, done func(string) (int, error), args ...string) contender {
	return contender{name: program, driver: append([]string{program}, args...), core: r.cores.subject, done: done}
}

func (r *rig) fullboreLoad(requests int, args ...string) contender {
	c := r.generator(r.fullbore, exactly(requests, fullboreSuccesses),
		slices.Concat([]string{"load", "--json", "-n", strconv.Itoa(requests)}, args, r.headerFlags())...)
	c.name = "fullbore"
	return c
}

func wrkDone(output string) (int, error) {
	requests := number(wrkRequests, output)
	if requests == 0 || strings.Contains(output, "Non-2xx") || strings.Contains(output, "Socket errors") {
		return 0, errors.New("requests failed")
	}
	return requests, nil
}
