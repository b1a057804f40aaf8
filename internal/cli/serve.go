package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fullbore-go/fullbore/gateway"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/output/exit"
	"github.com/fullbore-go/fullbore/internal/output/savefile"
)

type serveFlags struct {
	file, listen, admin, layout string
	files, pidFile              string
	to                          []string
	tls                         gateway.KeyPair
	watch                       bool
	https                       httpsFlags
}

func newServe() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway",
		Long:  "Run the gateway, with one event loop for each core. SIGHUP reloads its files.\nSIGUSR2 hands its ports to the binary now on disk. SIGTERM or Ctrl-C lets requests finish, and then ends it.",
		Example: `  fullbore serve --listen :8080 --to http://127.0.0.1:9000
  fullbore serve --listen :8888 --to frame://127.0.0.1:9001 --to frame://127.0.0.1:9002
  fullbore serve --listen :8080 --files ./public
  fullbore serve --domain example.com --to http://127.0.0.1:9000
  fullbore serve -f fullbore.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.https.settle(cmd.Flags()); err != nil {
				return exit.BadInput(err)
			}
			if cmd.Flags().Changed("pid-file") {
				if err := savefile.Check(f.pidFile); err != nil {
					return exit.BadInput(fmt.Errorf("--pid-file: %w", err))
				}
			}
			return f.serve(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.file, "file", "f", "", "the config `file`, in place of the other flags")
	flags.StringVar(&f.listen, "listen", ":8080", "the `address` to serve on; with --domain, :443 unless it is given")
	flags.StringArrayVar(&f.to, "to", nil, "the `URL` of a server to forward to; may repeat")
	flags.StringVar(&f.files, "files", "", "the `folder` of files to serve; with --to, the servers get the rest")
	flags.StringVar(&f.tls.Cert, "tls-cert", "", "serve TLS with the certificate chain in this PEM `file`")
	flags.StringVar(&f.tls.Key, "tls-key", "", "the PEM `file` with that certificate's key")
	flags.StringVar(&f.admin, "admin", "", "the `address` for /metrics, /healthz and /readyz")
	flags.StringVar(&f.layout, "layout", "", "the layout `file` of frame:// servers, if not the default one")
	flags.BoolVar(&f.watch, "watch", false, "reload when the config file, or a file that it names, changes")
	flags.StringVar(&f.pidFile, "pid-file", "", "keep the id of the serving process in this `file`")
	for _, name := range []string{"listen", "to", "files", "tls-cert", "tls-key", "admin", "layout"} {
		cmd.MarkFlagsMutuallyExclusive("file", name)
	}
	f.https.register(cmd)
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	return cmd
}

// load reads the file, or builds the configuration that the flags stand for.
func (f *serveFlags) load() (*gateway.Config, error) {
	if f.file != "" {
		return gateway.Load(f.file)
	}
	if len(f.to) == 0 && f.files == "" {
		return nil, errors.New("serve needs --to with a server's URL, --files with a folder, or -f with a config file")
	}
	const name = "default"
	upstream := gateway.Upstream{Layout: f.layout}
	var protocol config.Protocol
	for _, url := range f.to {
		upstream.Servers = append(upstream.Servers, gateway.Server{URL: url})
		protocol = cmp.Or(protocol, config.ProtocolOf(config.Upstream{Servers: []config.Server{{URL: url}}}))
	}
	cfg := &gateway.Config{
		Admin:     gateway.Admin{Address: f.admin},
		Upstreams: map[string]gateway.Upstream{name: upstream},
	}
	listener := gateway.Listener{Address: f.listen}
	if protocol == config.Frame || protocol == config.TCP {
		listener.Protocol = gateway.Protocol(protocol)
		listener.Upstream = name
	} else {
		cfg.Routes = []gateway.Route{{Name: name, Upstream: name}}
	}
	if f.tls != (gateway.KeyPair{}) {
		listener.TLS = []gateway.KeyPair{f.tls}
	}
	cfg.Listen = []gateway.Listener{listener}
	if f.files != "" {
		if err := addFiles(cfg, f.files); err != nil {
			return nil, err
		}
	}
	if err := f.https.apply(cfg); err != nil {
		return nil, err
	}
	err := cfg.Validate()
	if err != nil {
		return nil, errors.New(nameFlags(err.Error()))
	}
	return cfg, nil
}

// nameFlags rewrites the key paths that start the lines of a message as the flags behind them.
func nameFlags(problems string) string {
	var out strings.Builder
	for line := range strings.Lines(problems) {
		place, problem, _ := strings.Cut(line, ": ")
		flag := "--listen"
		switch {
		case httpsFlagAt(place) != "":
			flag = httpsFlagAt(place)
		case strings.Contains(place, ".files"):
			flag = "--files"
		case strings.HasSuffix(place, ".layout"):
			flag = "--layout"
		case strings.HasPrefix(place, "upstreams"):
			flag = "--to"
		case strings.HasPrefix(place, "admin"):
			flag = "--admin"
		case strings.HasSuffix(place, ".key"):
			flag = "--tls-key"
		case strings.Contains(place, ".tls"):
			flag = "--tls-cert"
		}
		out.WriteString(flag + ": " + problem)
	}
	return out.String()
}
