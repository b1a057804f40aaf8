package gateway_test

import (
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
