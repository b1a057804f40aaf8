package cli

import (
	"context"

	"github.com/fullbore-go/fullbore/frame"
	"github.com/fullbore-go/fullbore/internal/admin"
	"github.com/fullbore-go/fullbore/internal/echo"
	"github.com/fullbore-go/fullbore/internal/output/exit"
)

func acknowledge(*frame.Request) frame.Reply { return frame.Reply{} }

// serveFrameEcho is built on the public package, so what is measured of it holds for users' servers.
func serveFrameEcho(ctx context.Context, options echo.Options, layoutFile string) error {
	layout, err := frame.LoadLayout(layoutFile)
	if err != nil {
		return exit.BadInput(err)
	}
	log := options.Log
	server, err := frame.Listen(options.Listen, acknowledge, &frame.ServerOptions{Layout: layout, TLS: options.TLS, Log: log})
	if err != nil {
		return err
	}
	defer server.Close()
	log.Info("listening", "address", server.Addr())
	if options.Admin != "" {
		port, err := admin.Start(options.Admin, admin.Sources{Metrics: server.Metrics(), Ready: func() bool { return ctx.Err() == nil }})
		if err != nil {
			return err
		}
		defer port.Close()
		log.Info("admin port open", "address", port.Address())
	}
	<-ctx.Done()
	log.Info("shutting down; a second signal ends it at once")
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), echoDrain)
	defer cancel()
	if server.Shutdown(drain) != nil {
		log.Warn("cut the connections that were still busy")
	}
	return nil
}
