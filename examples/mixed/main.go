// Mixed is a load scenario that asks over HTTP which service to use, and then calls it over gRPC.
//
//	go run ./examples/mixed -R 500 -d 5s --check 'grpc health:p99<50ms'
//
// It loads two small servers of its own, unless --url and --grpc name others.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/fullbore-go/fullbore/grpcpool"
	"github.com/fullbore-go/fullbore/httppool"
	"github.com/fullbore-go/fullbore/load"
)

var (
	directoryURL = flag.String("url", "", "the `URL` that names a service (default a server in this process)")
	grpcAddress  = flag.String("grpc", "", "the gRPC server's `address` (default a server in this process)")
)

// All users share one pool. The first to start makes it, by when the flags are set.
var connect = sync.OnceValues(func() (*grpcpool.Pool, error) {
	return grpcpool.New(*grpcAddress, grpc.WithTransportCredentials(insecure.NewCredentials()))
})

func main() {
	var err error
	*directoryURL, *grpcAddress, err = startServers()
	if err != nil {
		log.Fatal(err)
	}
	load.Main(load.Scenario{Name: "HTTP, then gRPC", User: visit})
}

func visit(u *load.User) error {
	pool, err := connect()
	if err != nil {
		return err
	}
	client := health.NewHealthClient(pool)

	for u.Next() {
		var service string
		err := u.Step("http lookup", func(context.Context) (err error) {
			service, err = lookUp(u.Client())
			return err
		})
		if err != nil {
			continue
		}
		_ = u.Step("grpc health", func(ctx context.Context) error { // a failure is counted, and nothing follows
			reply, err := client.Check(ctx, &health.HealthCheckRequest{Service: service})
			if err == nil {
				u.Check("it is serving", reply.GetStatus() == health.HealthCheckResponse_SERVING)
			}
			return err
		})
	}
	return nil
}

func lookUp(client *http.Client) (service string, err error) {
	reply, err := client.Get(*directoryURL)
	if err != nil {
		return "", err
	}
	err = httppool.ReadBody(reply, 1024, func(body []byte) error {
		service = string(body)
		if reply.StatusCode != http.StatusOK {
			return fmt.Errorf("status %s", reply.Status)
		}
		return nil
	})
	return service, err
}
