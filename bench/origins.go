package main

import (
	"context"
	"io"
	"net"
	"net/http"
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

	uploadOriginRole = "upload-origin"
	uploadFile       = "upload.bin" // of bulkSize, in the rig's folder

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
	origin.BulkFile, err = r.write("bulk", make([]byte, bulkSize))
	if err != nil {
		return "", err
	}
	origin.Listen, err = freeAddress()
	if err != nil {
		return "", err
	}
	_, err = r.startFromFile(r.cores.support, origin.Listen, "origin.conf", origin, r.nginxCommand("nginx")...)
	return origin.Listen, err
}

// startUploadOrigin runs a net/http server, since nginx would answer before it had read the body.
func (r *rig) startUploadOrigin() (address string, err error) {
	if err := os.WriteFile(filepath.Join(r.dir, uploadFile), make([]byte, bulkSize), 0o600); err != nil {
		return "", err
	}
	address, err = freeAddress()
	if err != nil {
		return "", err
	}
	_, err = r.serve(r.cores.support, address, r.role(uploadOriginRole, address, strings.Repeat("r", int(r.reply)))...)
	return address, err
}

// serveUploadOrigin takes an address, and the reply to a forwarded request whose body came whole.
func serveUploadOrigin(args []string) error {
	return http.ListenAndServe(args[0], http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if n, err := io.Copy(io.Discard, r.Body); err != nil || n != bulkSize || r.Header.Get("X-Forwarded-For") == "" {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		_, _ = io.WriteString(w, args[1]) // the driver counts whole replies
	}))
}

// startGRPCOrigin runs a grpc-go server.
func (r *rig) startGRPCOrigin() (address string, err error) {
	if err := os.WriteFile(filepath.Join(r.dir, grpcRequestFile), make([]byte, 5), 0o600); err != nil {
		return "", err
	}
	address, err = freeAddress()
	if err != nil {
		return "", err
	}
	_, err = r.serve(r.cores.support, address, r.role(grpcOriginRole, address)...)
	return address, err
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
