package cli

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fullbore-go/fullbore/gateway"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

// httpsFlags are serve's flags for automatic HTTPS.
type httpsFlags struct {
	domains      []string
	plainAddress string
	acme         gateway.ACME
}

// domainOptions mean something only beside --domain.
var domainOptions = []string{"listen-http", "acme-email", "acme-storage", "acme-directory", "acme-ca"}

func (f *httpsFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.domains, "domain", nil, "serve this `name` over HTTPS, with a certificate by ACME; may repeat")
	flags.StringVar(&f.plainAddress, "listen-http", ":80", "with --domain, the `address` that redirects to HTTPS; \"\" for none")
	flags.StringVar(&f.acme.Email, "acme-email", "", "the `address` at which the CA may write to you")
	flags.StringVar(&f.acme.Storage, "acme-storage", "", "the `folder` for keys and certificates; by default ~/.local/share/fullbore")
	flags.StringVar(&f.acme.Directory, "acme-directory", "", "the `URL` of the CA; by default Let's Encrypt")
	flags.StringVar(&f.acme.CA, "acme-ca", "", "a PEM `file` of the authorities to trust for that URL")
	for _, name := range append([]string{"domain"}, domainOptions...) {
		cmd.MarkFlagsMutuallyExclusive("file", name)
	}
	cmd.MarkFlagsMutuallyExclusive("domain", "tls-cert")
}

// settle checks the flags against each other, and moves the default of --listen.
func (f *httpsFlags) settle(flags *pflag.FlagSet) error {
	for _, name := range domainOptions {
		switch {
		case !flags.Changed(name):
		case len(f.domains) == 0:
			return fmt.Errorf("--%s needs --domain", name)
		case name != "listen-http" && flags.Lookup(name).Value.String() == "": // as from a variable that is not set
			return fmt.Errorf("--%s is empty", name)
		}
	}
	if len(f.domains) > 0 && !flags.Changed("listen") {
		return flags.Set("listen", ":443")
	}
	return nil
}

// apply turns a configuration of one listener and one route into the site of the domains, if there are any.
func (f *httpsFlags) apply(cfg *gateway.Config) error {
	if len(f.domains) == 0 {
		return nil
	}
	if len(cfg.Routes) == 0 {
		return errors.New("--domain serves HTTP, and the servers of --to speak none")
	}
	for _, domain := range f.domains {
		if err := config.CheckDomain(config.ACME(f.acme), domain); err != nil {
			return fmt.Errorf("--domain: %w", err)
		}
	}
	cfg.ACME = f.acme
	cfg.Listen[0].Name = "https"
	cfg.Listen[0].ACME = true
	cfg.Routes[0].Match = gateway.Match{Listener: "https", Hosts: f.domains}
	if f.plainAddress == "" {
		return nil
	}
	_, portText, _ := net.SplitHostPort(cfg.Listen[0].Address) // Validate reports a bad one
	port, _ := strconv.ParseUint(portText, 10, 16)
	cfg.Listen = append(cfg.Listen, gateway.Listener{Name: "http", Address: f.plainAddress})
	cfg.Routes = append(cfg.Routes, gateway.Route{
		Name:     "to-https",
		Match:    gateway.Match{Listener: "http", Hosts: f.domains},
		Redirect: &gateway.Redirect{Scheme: "https", Port: int(port)},
	})
	return nil
}

// httpsFlagAt returns the flag behind a key path that apply filled, or "".
func httpsFlagAt(place string) string {
	key, isACME := strings.CutPrefix(place, "acme.")
	switch {
	case isACME:
		return "--acme-" + key
	case strings.HasPrefix(place, "listen[1]"):
		return "--listen-http"
	case strings.Contains(place, ".match.host"):
		return "--domain"
	}
	return ""
}
