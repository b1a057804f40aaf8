package cli

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"time"

	"github.com/fullbore-go/fullbore/frame"
	"github.com/fullbore-go/fullbore/gateway"
	"github.com/fullbore-go/fullbore/internal/echo"
	"github.com/fullbore-go/fullbore/internal/load/loadtest"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/terminal"
)

const (
	demoBackends = 2
	anyLoopback  = "127.0.0.1:0"
)

// A demoRow is one protocol, from the load tester to the gateway and on to the backends.
type demoRow struct {
	name                 string
	scheme, target, body string
	connections, streams int
	backend              func() (address netip.AddrPort, stop func(), err error)
	cache                *gateway.RouteCache
}

var demoRows = []demoRow{
	{"HTTP/1.1", "http://", "/?size=128", "", 64, 1, startDemoEcho, nil},
	{"HTTP/2", "h2c://", "/?size=128", "", 8, 32, startDemoEcho, nil},
	{"gRPC", "grpc://", "/helloworld.Greeter/SayHello", `{"name":"demo"}`, 8, 32, startDemoEcho, nil},
	{"Framed TCP", "frame://", "", "demo", 8, 512, startDemoFrames, nil},
	{"HTTP/1.1, cached", "http://", "/?size=128", "", 64, 1, startDemoEcho, &gateway.RouteCache{DefaultTTL: time.Minute}},
}

func startDemoFrames() (netip.AddrPort, func(), error) {
	server, err := frame.Listen(anyLoopback, acknowledge, nil)
	if err != nil {
		return netip.AddrPort{}, nil, err
	}
	return server.Addr(), server.Close, nil
}

func startDemoEcho() (netip.AddrPort, func(), error) {
	server, err := echo.Start(echo.Options{Listen: anyLoopback})
	if err != nil {
		return netip.AddrPort{}, nil, err
	}
	return server.Address(), server.Close, nil
}

// runDemo returns a run for each of demoRows, or for those that began before ctx ended.
func runDemo(ctx context.Context, each time.Duration, progress io.Writer) ([]*result.Run, error) {
	runs := []*result.Run{}
	for _, row := range demoRows {
		if !terminal.New(progress).Interactive() { // a terminal gets the live view
			fmt.Fprintf(progress, "Loading %s for %s\n", row.name, figure.Duration(each))
		}
		sweep, err := row.run(ctx, each, progress)
		if sweep != nil {
			runs = append(runs, sweep.Runs...)
		}
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			return runs, fmt.Errorf("%s: %w", row.name, err)
		}
	}
	return runs, nil
}

// run does what the echo, serve and load commands would, in one process.
func (row demoRow) run(ctx context.Context, duration time.Duration, progress io.Writer) (*result.Sweep, error) {
	serve := serveFlags{listen: anyLoopback}
	for range demoBackends {
		address, stop, err := row.backend()
		if err != nil {
			return nil, err
		}
		defer stop()
		serve.to = append(serve.to, row.scheme+address.String())
	}
	cfg, err := serve.load()
	if err != nil {
		return nil, err
	}
	if row.cache != nil {
		cfg.Routes[0].Cache = row.cache
	}
	g, err := gateway.Start(cfg, nil)
	if err != nil {
		return nil, err
	}
	defer g.Close()
	subject, err := loadtest.Request{Body: row.body}.Subject(ctx, row.scheme+g.Addresses()[0].String()+row.target)
	if err != nil {
		return nil, err
	}
	load := loadtest.Options{Load: loadtest.Load{Connections: []int{row.connections}, Streams: []int{row.streams}, Duration: duration}}
	return load.Run(ctx, subject, progress)
}
