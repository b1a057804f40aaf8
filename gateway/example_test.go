package gateway_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/fullbore-go/fullbore/gateway"
)

func Example() {
	legacy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "the old service got", r.URL.Path)
	}))
	defer legacy.Close()
	users := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "the handler got", r.URL.Path)
	})

	g, err := gateway.Start(&gateway.Config{
		Listen:    []gateway.Listener{{Address: "127.0.0.1:0"}},
		Upstreams: map[string]gateway.Upstream{"legacy": {Servers: []gateway.Server{{URL: legacy.URL}}}},
		Routes: []gateway.Route{
			{Match: gateway.Match{PathPrefix: "/users"}, StripPrefix: true, Handler: users},
			{Upstream: "legacy"},
		},
	}, nil)
	if err != nil {
		log.Panic(err)
	}
	defer g.Close()

	for _, path := range []string{"/users/7", "/orders/8"} {
		reply, err := http.Get("http://" + g.Addresses()[0].String() + path)
		if err != nil {
			log.Panic(err)
		}
		body, _ := io.ReadAll(reply.Body)
		_ = reply.Body.Close()
		fmt.Print(string(body))
	}
	// Output:
	// the handler got /7
	// the old service got /orders/8
}

func ExampleGateway_SetServers() {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()

	g, err := gateway.Start(&gateway.Config{
		Listen:    []gateway.Listener{{Address: "127.0.0.1:0"}},
		Upstreams: map[string]gateway.Upstream{"app": {}}, // no servers yet
		Routes:    []gateway.Route{{Upstream: "app"}},
	}, nil)
	if err != nil {
		log.Panic(err)
	}
	defer g.Close()

	for _, servers := range [][]gateway.Server{{{URL: server.URL}}, nil} {
		err := g.SetServers("app", servers)
		if err != nil {
			log.Panic(err)
		}
		response, err := http.Get("http://" + g.Addresses()[0].String())
		if err != nil {
			log.Panic(err)
		}
		_ = response.Body.Close()
		fmt.Printf("servers: %d, status: %d\n", len(servers), response.StatusCode)
	}
	// Output:
	// servers: 1, status: 200
	// servers: 0, status: 503
}

func ExampleListener_certificates() {
	// A test server has a certificate in memory, and a client that trusts it.
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()

	g, err := gateway.Start(&gateway.Config{
		Listen: []gateway.Listener{{Address: "127.0.0.1:0", Certificates: lender.TLS.Certificates}},
		Routes: []gateway.Route{{Respond: &gateway.Response{Status: http.StatusOK}}},
	}, nil)
	if err != nil {
		log.Panic(err)
	}
	defer g.Close()

	response, err := lender.Client().Get("https://" + g.Addresses()[0].String())
	if err != nil {
		log.Panic(err)
	}
	_ = response.Body.Close()
	fmt.Println(response.Status)
	// Output: 200 OK
}

func ExampleListener_getCertificate() {
	// A test server has a certificate for example.com.
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	byName := map[string]*tls.Certificate{"example.com": &lender.TLS.Certificates[0]}

	g, err := gateway.Start(&gateway.Config{
		Listen: []gateway.Listener{{
			Address: "127.0.0.1:0",
			GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
				return byName[hello.ServerName], nil
			},
		}},
		Routes: []gateway.Route{{Respond: &gateway.Response{Status: http.StatusOK}}},
	}, nil)
	if err != nil {
		log.Panic(err)
	}
	defer g.Close()

	roots := x509.NewCertPool()
	roots.AddCert(lender.Certificate())
	conn, err := tls.Dial("tcp", g.Addresses()[0].String(), &tls.Config{ServerName: "example.com", RootCAs: roots})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("connected to", conn.ConnectionState().PeerCertificates[0].DNSNames[0])
	_ = conn.Close()
	// Output: connected to example.com
}

func ExampleProblems() {
	cfg := &gateway.Config{
		Listen:    []gateway.Listener{{Address: ":8080"}},
		Upstreams: map[string]gateway.Upstream{"api": {}},
		Routes: []gateway.Route{
			{Match: gateway.Match{PathPrefix: "v1"}, Upstream: "api"},
			{Upstream: "apii"},
		},
	}
	var problems gateway.Problems
	if errors.As(cfg.Validate(), &problems) {
		for _, problem := range problems {
			fmt.Println(problem.Path)
			fmt.Println("  " + problem.Message)
		}
	}
	// Output:
	// routes[0].match.path_prefix
	//   path_prefix "v1" must start with /
	// routes[1].upstream
	//   route 2 names upstream "apii"; did you mean "api"?
}
