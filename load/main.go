package load

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fullbore-go/fullbore/internal/load/loadtest"
	"github.com/fullbore-go/fullbore/internal/output/exit"
)

// Main runs a scenario as a command, and exits. It has the flags, live view, reports, signals and
// exit codes of "fullbore load". The flags of package flag join them, and are set before any user starts.
func Main(s Scenario) {
	cmd := newCommand(s)
	if err := adoptFlags(cmd.Flags()); err != nil {
		panic(err) // a mistake in the program, as a flag defined twice is to package flag
	}
	cmd.SetArgs(withTwoDashes(os.Args[1:]))
	os.Exit(exit.Run(cmd))
}

func newCommand(s Scenario) *cobra.Command {
	options := loadtest.Options{Load: loadtest.Load{Dedicated: true}}
	var secure loadtest.Request
	name := filepath.Base(os.Args[0])
	cmd := &cobra.Command{
		Use:   name,
		Short: "Run a load scenario, and report the rate and latency of its iterations and steps",
		Example: strings.ReplaceAll(`  NAME -c 50 -d 10s
  NAME -R 200 -c 100 -d 1m --check 'p99<500ms' --check 'failed<0.1%' -o run.html`, "NAME", name),
		Args: cobra.ExactArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := s.applyTLS(&secure); err != nil {
				return exit.BadInput(err)
			}
			subject, err := s.subject(cmd.Context())
			if err != nil {
				return err
			}
			return options.Execute(cmd.Context(), subject, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	cmd.CompletionOptions.DisableDefaultCmd = true
	options.AddScenarioFlags(cmd.Flags(), &secure)
	cmd.InitDefaultHelpFlag() // now, so that adoptFlags sees it
	cmd.SetFlagErrorFunc(loadtest.ExplainFlag)
	return cmd
}

// applyTLS keeps whatever the scenario's transport says and the flags do not.
func (s *Scenario) applyTLS(flags *loadtest.Request) error {
	given, err := flags.TLSConfig()
	if err != nil || !flags.Insecure && !flags.LegacyTLS && flags.CACert == "" && flags.Cert == "" {
		return err
	}
	s.Transport = s.transport()
	if s.Transport.TLSClientConfig == nil {
		s.Transport.TLSClientConfig = given
	}
	own := s.Transport.TLSClientConfig
	own.InsecureSkipVerify = own.InsecureSkipVerify || flags.Insecure
	if flags.LegacyTLS {
		own.MinVersion, own.CipherSuites = given.MinVersion, given.CipherSuites
	}
	if flags.CACert != "" {
		own.RootCAs = given.RootCAs
	}
	if flags.Cert != "" {
		own.Certificates, own.GetClientCertificate = given.Certificates, given.GetClientCertificate
	}
	return nil
}

func adoptFlags(to *pflag.FlagSet) (err error) {
	flag.VisitAll(func(own *flag.Flag) {
		if to.Lookup(own.Name) != nil || len(own.Name) == 1 && to.ShorthandLookup(own.Name) != nil {
			err = fmt.Errorf("load: the program's flag %q is also one of load's; give it another name", own.Name)
			return
		}
		to.AddGoFlag(own)
	})
	if err != nil {
		return err
	}
	return flag.CommandLine.Parse(nil) // for libraries that ask flag.Parsed
}

// withTwoDashes lets the program's flags keep the spelling of package flag. pflag would read -name as -n ame.
func withTwoDashes(args []string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		if len(name) > 2 && name[0] == '-' && flag.Lookup(name[1:]) != nil {
			args[i] = "-" + arg
		}
	}
	return args
}
