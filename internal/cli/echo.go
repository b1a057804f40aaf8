package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/fullbore-go/fullbore/internal/echo"
	"github.com/fullbore-go/fullbore/internal/engine/logqueue"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/output/exit"
)

// echoDrain is how long open requests get to finish after a signal.
const echoDrain = 10 * time.Second

type echoFlags struct {
	listen, admin    string
	protocol, layout string
	tls              config.KeyPair
}

func newEcho() *cobra.Command {
	var f echoFlags
	cmd := &cobra.Command{
		Use:   "echo",
		Short: "Run a test backend",
		Long: `Run a test backend, with HTTP/1.1, HTTP/2 and gRPC on one port.

An HTTP reply shows the request as it arrived. The query can shape it:
  ?size=1MiB     a body of that size
  ?delay=50ms    a wait before the reply
  ?status=503    that status

Over gRPC it serves helloworld.Greeter/SayHello, health and reflection.

With --protocol frame it acknowledges every message of framed TCP instead.`,
		Example: `  fullbore echo --listen 127.0.0.1:9000
  fullbore echo --listen 127.0.0.1:9000 --admin 127.0.0.1:9001
  fullbore echo --listen 127.0.0.1:8888 --protocol frame`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := f.options()
			if err != nil {
				return exit.BadInput(err)
			}
			options.Log = serverLog()
			defer logqueue.Flush(options.Log)
			if f.protocol == "frame" {
				return serveFrameEcho(cmd.Context(), options, f.layout)
			}
			return serveEcho(cmd.Context(), options)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "127.0.0.1:9000", "the `address` to serve on")
	flags.StringVar(&f.tls.Cert, "tls-cert", "", "serve TLS with the certificate chain in this PEM `file`")
	flags.StringVar(&f.tls.Key, "tls-key", "", "the PEM `file` with that certificate's key")
	flags.StringVar(&f.admin, "admin", "", "the `address` for /metrics, /healthz and /readyz")
	flags.StringVar(&f.protocol, "protocol", "http", "what to speak: `http` (with gRPC) or frame")
	flags.StringVar(&f.layout, "layout", "", "the layout `file` of the frames, if not the default one")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	return cmd
}

func (f *echoFlags) options() (echo.Options, error) {
	switch {
	case f.protocol != "http" && f.protocol != "frame":
		return echo.Options{}, fmt.Errorf("--protocol: %q is neither http, which includes gRPC, nor frame", f.protocol)
	case f.protocol != "frame" && f.layout != "":
		return echo.Options{}, errors.New("--layout needs --protocol frame")
	}
	listener := config.Listener{Address: f.listen}
	if f.tls != (config.KeyPair{}) {
		listener.TLS = []config.KeyPair{f.tls}
	}
	ports := config.Config{Listen: []config.Listener{listener}, Admin: config.Admin{Address: f.admin}}
	if err := config.ValidatePorts(&ports); err != nil {
		return echo.Options{}, errors.New(nameFlags(err.Error()))
	}
	secure, err := config.ServerTLS(listener)
	return echo.Options{Options: loop.Options{Hold: loop.Dedicated}, Listen: f.listen, TLS: secure, Admin: f.admin}, err
}

func serveEcho(ctx context.Context, options echo.Options) error {
	server, err := echo.Start(options)
	if err != nil {
		return err
	}
	log := options.Log
	log.Info("listening", "address", server.Address())
	if server.AdminAddress().IsValid() {
		log.Info("admin port open", "address", server.AdminAddress())
	}
	<-ctx.Done()
	log.Info("shutting down; a second signal ends it at once")
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), echoDrain)
	defer cancel()
	if cut := server.Shutdown(ctx); cut > 0 {
		log.Warn("cut the connections that were still busy", "connections", cut)
	}
	return nil
}
