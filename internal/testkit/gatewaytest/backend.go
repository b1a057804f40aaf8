package gatewaytest

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// A Backend is a server that speaks the Setup's protocol for servers.
type Backend struct {
	Address, URL string
	// Server is set if the backend runs a handler, and GRPC if it runs a Service.
	Server *http.Server
	GRPC   *grpc.Server

	setup    Setup
	accepted atomic.Int64
	waiting  chan net.Conn
}

// String is the keys of an upstream with this one server, to go inside { }.
func (b *Backend) String() string { return Servers(b) }

// Servers is the keys of an upstream with several servers, to go inside { }.
func Servers(backends ...*Backend) string {
	var urls []string
	for _, b := range backends {
		urls = append(urls, strconv.Quote(b.URL))
	}
	keys, s := "servers: ["+strings.Join(urls, ", ")+"]", backends[0].setup
	if s.Server.IsTLS() {
		keys += fmt.Sprintf(", tls: {ca: %q}", s.Certificate.CertFile)
	}
	if s.Server == H2TLS {
		keys += ", http_version: 2"
	}
	return keys
}

// Accepted counts the connections that the backend has taken.
func (b *Backend) Accepted() int { return int(b.accepted.Load()) }

// At describes a server that the test runs itself.
func (s *Setup) At(address string) *Backend {
	scheme := map[Protocol]string{H1: "http", H2: "h2c", H1TLS: "https", H2TLS: "https"}[s.Server]
	return &Backend{Address: address, URL: scheme + "://" + address, setup: *s}
}

// Backend serves a handler with net/http. Each adjust may change the server before it starts.
func (s *Setup) Backend(handler http.HandlerFunc, adjust ...func(*http.Server)) *Backend {
	return s.BackendOn(testenv.Listen(s.t), handler, adjust...)
}

// BackendOn is Backend on a given listener.
func (s *Setup) BackendOn(listener net.Listener, handler http.HandlerFunc, adjust ...func(*http.Server)) *Backend {
	b := s.At(listener.Addr().String())
	b.Server = &http.Server{Handler: handler, Protocols: s.Server.only(), ErrorLog: log.New(io.Discard, "", 0)}
	b.Server.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			b.accepted.Add(1)
		}
	}
	serve := b.Server.Serve
	if s.Server.IsTLS() {
		b.Server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{s.Certificate.Certificate}}
		serve = func(l net.Listener) error { return b.Server.ServeTLS(l, "", "") }
	}
	for _, f := range adjust {
		f(b.Server)
	}
	go func() { _ = serve(listener) }()
	s.t.Cleanup(func() { _ = b.Server.Close() })
	return b
}

// Scripted is a backend that the test plays by hand, through Accept or AcceptFrames.
func (s *Setup) Scripted() *Backend {
	listener := testenv.Listen(s.t)
	b := s.At(listener.Addr().String())
	b.waiting = make(chan net.Conn, 1024)
	go func() {
		defer close(b.waiting)
		for c, err := listener.Accept(); err == nil; c, err = listener.Accept() {
			b.accepted.Add(1)
			b.waiting <- c
		}
	}()
	s.t.Cleanup(func() {
		_ = listener.Close()
		for c := range b.waiting {
			_ = c.Close()
		}
	})
	return b
}

// Refusing is a backend whose port refuses connections. A connected socket holds the port, so that no
// other listener is given it until free is called.
func (s *Setup) Refusing() (b *Backend, free func()) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}
	holder, err := dialer.Dial("tcp", testenv.Listen(s.t).Addr().String())
	testenv.Must(s.t, err)
	return s.At(holder.LocalAddr().String()), newWire(s.t, holder).Reset
}

// Revive serves a handler at the address of a Refusing backend that has been freed. The port may stay busy
// for a moment, as while a child process that another test is starting has a copy of its socket.
func (s *Setup) Revive(b *Backend, handler http.HandlerFunc) {
	var listener net.Listener
	testenv.Eventually(s.t, "the port is free", func() bool {
		var err error
		listener, err = net.Listen("tcp", b.Address)
		return err == nil
	})
	s.BackendOn(listener, handler)
}

// Say is a handler that replies with a text.
func Say(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

// Echo is a handler that sends the request's body back as it comes. The reply's head has the request's
// fields as Got-NAME, and Got-Method, Got-Target, Got-Host and Got-Proto.
func Echo(w http.ResponseWriter, r *http.Request) {
	for name, values := range r.Header {
		w.Header()["Got-"+name] = values
	}
	for name, value := range map[string]string{"Method": r.Method, "Target": r.RequestURI, "Host": r.Host, "Proto": r.Proto} {
		w.Header().Set("Got-"+name, value)
	}
	_ = http.NewResponseController(w).EnableFullDuplex()
	_, _ = io.Copy(Flushing(w), r.Body)
}

// Flushing returns a writer whose every write leaves at once.
func Flushing(w http.ResponseWriter) io.Writer { return flushing{w} }

type flushing struct{ w http.ResponseWriter }

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err == nil {
		err = http.NewResponseController(f.w).Flush()
	}
	return n, err
}
