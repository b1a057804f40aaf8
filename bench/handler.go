package main

import (
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/fullbore-go/fullbore/gateway"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

const standardServerRole, embeddedServerRole = "net-http-server", "embedded-server"

type invoice struct {
	Path  string `json:"path"`
	Query string `json:"query"`
	Lines []int  `json:"lines"`
}

func serveInvoice(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(invoice{r.URL.Path, r.URL.Query().Get("with"), []int{120, 80, 45}}) // the driver counts whole replies
}

// Both servers take an address and a PEM file.

func serveStandard(args []string) error {
	return http.ListenAndServeTLS(args[0], args[1], args[1], http.HandlerFunc(serveInvoice))
}

func serveEmbedded(args []string) error {
	_, err := gateway.Start(&gateway.Config{
		Listen: []gateway.Listener{{Address: args[0], TLS: []gateway.KeyPair{{Cert: args[1], Key: args[1]}}}},
		Routes: []gateway.Route{{Handler: http.HandlerFunc(serveInvoice)}},
	}, nil)
	if err != nil {
		return err
	}
	select {}
}

// sameHandler keeps ten requests in flight, so that the elapsed time for each is a tenth of their mean latency.
func sameHandler(r *rig) error {
	const requests, inFlight = 20_000, 10
	certificate, err := r.writeCertificate()
	if err != nil {
		return err
	}
	free, err := freeAddresses(2)
	if err != nil {
		return err
	}
	var servers []*server
	for i, role := range []string{standardServerRole, embeddedServerRole} {
		s, err := r.serve(r.cores.subject, free[i], r.role(role, free[i], certificate)...)
		if err != nil {
			return err
		}
		servers = append(servers, s)
	}
	for _, shape := range []struct{ name, connections, streams string }{{"one connection", "1", "10"}, {"ten connections", "10", "1"}} {
		var contenders []contender
		for i, name := range []string{"net/http", "gateway"} {
			driver := []string{"h2load", "-n", strconv.Itoa(requests), "-c", shape.connections, "-m", shape.streams, "https://" + servers[i].address + smallTarget}
			contenders = append(contenders, contender{
				name: name, driver: append(driver, r.headerFlags()...), core: r.cores.support, elapsed: true, done: exactly(requests, h2loadSuccesses),
			})
		}
		all, err := r.race(contenders)
		if err != nil {
			return err
		}
		for _, s := range all {
			r.note("mean latency on "+shape.name+", "+s.name, figure.Number(inFlight*median(s.costs))+" µs")
		}
		r.noteUnder("the second over the first", median(all[1].over(all[0])), 0.72, times)
	}
	return nil
}
