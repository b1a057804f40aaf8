// Importer uses each public package from outside the module.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/fullbore-go/fullbore/frame"
	"github.com/fullbore-go/fullbore/gateway"
	"github.com/fullbore-go/fullbore/grpcpool"
	"github.com/fullbore-go/fullbore/httppool"
	"github.com/fullbore-go/fullbore/load"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") })
	g := must(gateway.Start(&gateway.Config{
		Listen: []gateway.Listener{{Address: "127.0.0.1:0"}},
		Routes: []gateway.Route{{Handler: hello}},
	}, nil))
	url := "http://" + g.Addresses()[0].String()
	reply := must((&http.Client{Transport: httppool.New()}).Get(url))
	fmt.Printf("gateway, httppool: %s\n", must(io.ReadAll(reply.Body)))

	fmt.Println("load:", must(load.Run(ctx, load.Request{URL: url}, load.Options{Requests: 20})).Succeeded)

	frames := must(frame.Listen("127.0.0.1:0", func(r *frame.Request) frame.Reply {
		fmt.Printf("frame: %s\n", r.Payload)
		return frame.Reply{}
	}, nil))
	must(must(frame.Dial(ctx, frames.Addr().String(), nil)).Submit(ctx, []byte("ping")))

	listener, server := must(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go server.Serve(listener)
	pool := must(grpcpool.New(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	fmt.Println("grpcpool:", must(grpc_health_v1.NewHealthClient(pool).Check(ctx, &grpc_health_v1.HealthCheckRequest{})).Status)
}
