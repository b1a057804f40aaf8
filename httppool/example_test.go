package httppool_test

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/fullbore-go/fullbore/httppool"
)

func greet(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"greeting":"hello"}`) }

func Example() {
	server := httptest.NewServer(http.HandlerFunc(greet))
	defer server.Close()

	pool := httppool.New()
	client := &http.Client{Transport: pool}
	defer client.CloseIdleConnections()

	for range 3 {
		resp, err := client.Get(server.URL) //nolint:bodyclose // DiscardBody closes it
		if err != nil {
			log.Panic(err)
		}
		if err := httppool.DiscardBody(resp); err != nil {
			log.Panic(err)
		}
	}
	stats := pool.Stats()
	fmt.Println(stats.Requests, "requests on", stats.Dials, "connection")
	// Output: 3 requests on 1 connection
}

func ExampleWithTemplate() {
	server := httptest.NewUnstartedServer(http.HandlerFunc(greet))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()

	template := server.Client().Transport.(*http.Transport) // trusts the server's certificate
	template.ResponseHeaderTimeout = 5 * time.Second
	client := &http.Client{Transport: httppool.New(httppool.WithTemplate(template))}
	defer client.CloseIdleConnections()

	resp, err := client.Get(server.URL)
	if err != nil {
		log.Panic(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Proto)
	// Output: HTTP/2.0
}

func ExampleReadBody() {
	server := httptest.NewServer(http.HandlerFunc(greet))
	defer server.Close()
	client := &http.Client{Transport: httppool.New()}

	resp, err := client.Get(server.URL) //nolint:bodyclose // ReadBody closes it
	if err != nil {
		log.Panic(err)
	}
	var reply struct{ Greeting string }
	err = httppool.ReadBody(resp, 1<<20, func(body []byte) error {
		return json.Unmarshal(body, &reply)
	})
	fmt.Println(reply.Greeting, err)
	// Output: hello <nil>
}
