package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/output/exit"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

func newCheck() *cobra.Command {
	var file, request, listener string
	var headers []string
	cmd := &cobra.Command{
		Use:   "check -f FILE",
		Short: "Check a config file, or explain which route a request takes",
		Example: `  fullbore check -f fullbore.yaml
  fullbore check -f fullbore.yaml --explain 'GET https://api.example.com/v1/users'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(file)
			if err != nil {
				return exit.BadInput(err)
			}
			for _, warning := range cfg.Warnings() {
				fmt.Fprintln(cmd.ErrOrStderr(), printable.Line(warning))
			}
			if !cmd.Flags().Changed("explain") {
				if len(headers) > 0 || listener != "" {
					return exit.BadInputf("--header and --listener describe the request of --explain, which is missing")
				}
				_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s is valid\n", printable.Line(file))
				return err
			}
			text, routed, err := config.Explain(cfg, request, headers, listener)
			if err != nil {
				return exit.BadInputf("--explain: %w", err)
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), text)
			if err != nil || routed {
				return err
			}
			return exit.ErrReported
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&file, "file", "f", "fullbore.yaml", "the config `file`")
	flags.StringVar(&request, "explain", "", "print the route that this `request` takes, as 'METHOD URL'")
	flags.StringArrayVarP(&headers, "header", "H", nil, "a `header` of that request, as 'Name: value'; may repeat")
	flags.StringVar(&listener, "listener", "", "the `name` of the listener that it arrives on")
	return cmd
}
