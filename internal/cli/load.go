package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/fullbore-go/fullbore/internal/cli/loadflags"
	"github.com/fullbore-go/fullbore/internal/load/loadtest"
)

func newLoad() *cobra.Command {
	options := loadtest.Options{Load: loadtest.Load{Dedicated: true}}
	var request loadtest.Request
	cmd := &cobra.Command{
		Use:   "load URL",
		Short: "Load a server over HTTP/1.1, HTTP/2, gRPC or framed TCP, and report its rate and latency",
		Long: `Load a server, and report its rate and latency. The URL's scheme picks the protocol: http://, https://,
h2c://, grpc://, grpcs://, frame:// or frames://.

The URL, headers and body may hold {{counter}}, {{random 1 100}}, {{text 16}}, {{uuid}} and the columns of --csv.`,
		Example: `  fullbore load http://localhost:8080/ -c 64 -d 10s
  fullbore load http://localhost:8080/ -R 5000 -d 1m --check 'p99<50ms' --check 'failed<0.1%' -o run.html
  fullbore load 'http://localhost:8080/users/{{random 1 1000}}' --find-max --check 'p99<20ms'
  fullbore load grpc://localhost:8080/helloworld.Greeter/SayHello --body '{"name":"a"}' -c 1,10,50 -m 8
  fullbore load frame://localhost:8888 -c 100 -m 512`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := options.Check(); err != nil {
				return err
			}
			subject, err := request.Subject(cmd.Context(), strings.Join(args, ""))
			if err != nil {
				return err
			}
			return options.Execute(cmd.Context(), subject, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	loadflags.AddOptions(cmd.Flags(), &options)
	loadflags.AddRequest(cmd.Flags(), &request)
	cmd.SetFlagErrorFunc(loadflags.ExplainError)
	return cmd
}
