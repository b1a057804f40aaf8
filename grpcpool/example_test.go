package grpcpool_test

import (
	"context"
	"fmt"
	"log"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/fullbore-go/fullbore/grpcpool"
)

func startServer(options ...grpc.ServerOption) (address string, stop func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Panic(err)
	}
	server := grpc.NewServer(options...)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	return listener.Addr().String(), server.Stop
}

// On one ClientConn the fifth of these streams would wait for ever.
func Example() {
	address, stop := startServer(grpc.MaxConcurrentStreams(4))
	defer stop()

	pool, err := grpcpool.New(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Panic(err)
	}
	defer pool.Close()
	client := grpc_health_v1.NewHealthClient(pool)

	for range 10 {
		if _, err := client.Watch(context.Background(), &grpc_health_v1.HealthCheckRequest{}); err != nil {
			log.Panic(err)
		}
	}
	stats := pool.Stats()
	fmt.Println(stats.InFlight, "streams on", stats.Size, "connections")
	// Output: 10 streams on 3 connections
}

func ExampleWithSize() {
	address, stop := startServer()
	defer stop()

	pool, err := grpcpool.New(address, grpcpool.WithSize(4), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Panic(err)
	}
	defer pool.Close()

	reply, err := grpc_health_v1.NewHealthClient(pool).Check(context.Background(), &grpc_health_v1.HealthCheckRequest{})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(reply.Status, pool.Stats().Size)
	// Output: SERVING 4
}
