package main

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
)

var (
	validateWork = &dial{function: "main.validate", normal: 60 * microsecond}
	encodeWork   = &dial{function: "main.encode", normal: 200 * microsecond}
)

// runServer has no markers.
func runServer() error {
	return http.ListenAndServe(*address, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, encode(validate(1)))
		finished.Add(1)
	}))
}

// runHTTP2 is net/http's own HTTP/2 server under TLS, with a handler that does next to nothing.
func runHTTP2() error {
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		return err
	}
	body := make([]byte, 128)
	server := &httptest.Server{Listener: listener, EnableHTTP2: true, Config: &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/octet-stream")
			_, _ = w.Write(body)
			finished.Add(1)
		}),
	}}
	server.StartTLS()
	select {}
}

func validate(x uint64) uint64 {
	for range validateWork.amount() {
		x = x*multiplier + 1
	}
	return x
}

func encode(x uint64) uint64 {
	for range encodeWork.amount() {
		x = x*multiplier + 1
	}
	return x
}
