package main

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/grpc"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
)

// The origins are other people's servers, so that fullbore gains nothing from knowing them.

const (
	smallTarget = "/v1/invoices/2048?with=lines"
	bulkTarget  = "/bulk"
	bulkSize    = 1 << 20

	grpcOriginRole = "grpc-origin"
	grpcTarget     = health.Health_Check_FullMethodName
	// grpcRequestFile holds an empty message behind its prefix, in the rig's folder.
	grpcRequestFile = "request.grpc"
	grpcReplySize   = len("\x00\x00\x00\x00\x02\x08\x01")
)

// startHTTPOrigin runs nginx. If proxied, it refuses requests that lack X-Forwarded-For.
func (r *rig) startHTTPOrigin(proxied bool) (address string, err error) {
	origin := struct {
		site
		Proxied         bool
		Reply, BulkFile string
	}{site: site{Capacity: usualCapacity}, Proxied: proxied, Reply: strings.Repeat("r", int(r.reply))}
	if origin.BulkFile, err = r.write("bulk", make([]byte, bulkSize)); err != nil {
		return "", err
	}
	_, err = r.startPeer(r.cores.support, "origin.conf", &origin, &origin.Listen, r.nginxCommand()...)
	return origin.Listen, err
}

// startGRPCOrigin runs a grpc-go server.
func (r *rig) startGRPCOrigin() (address string, err error) {
	if err := os.WriteFile(filepath.Join(r.dir, grpcRequestFile), make([]byte, 5), 0o600); err != nil {
		return "", err
	}
	free, err := freeAddresses(1)
	if err != nil {
		return "", err
	}
	_, err = r.serve(r.cores.support, free[0], r.role(grpcOriginRole, free[0])...)
	return free[0], err
}

func serveGRPCOrigin(args []string) error {
	listener, err := net.Listen("tcp", args[0])
	if err != nil {
		return err
	}
	s := grpc.NewServer(grpc.NumStreamWorkers(64))
	health.RegisterHealthServer(s, healthy{})
	reflection.Register(s)
	return s.Serve(listener)
}

type healthy struct {
	health.UnimplementedHealthServer
}

func (healthy) Check(context.Context, *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	return &health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVING}, nil
}
