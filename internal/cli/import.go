package cli

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/fullbore-go/fullbore/internal/gateway/nginx"
	"github.com/fullbore-go/fullbore/internal/output/exit"
	"github.com/fullbore-go/fullbore/internal/output/printable"
	"github.com/fullbore-go/fullbore/internal/output/savefile"
)

func newImport() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "import FORMAT FILE",
		Short:   "Convert another program's file",
		Example: `  fullbore import nginx /etc/nginx/nginx.conf -o fullbore.yaml`,
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return exit.BadInputf("import needs a format and a file, as in: fullbore import nginx nginx.conf")
		},
	}
	cmd.AddCommand(newImportNginx())
	return cmd
}

func newImportNginx() *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "nginx FILE",
		Short: "Convert nginx.conf, or one site's file, into a config file",
		Long: `Convert nginx.conf, or one site's file, into a config file.

Each directive that was not carried over is listed on stderr, and the exit code is then 1.
A location whose access control was not carried over answers 503.`,
		Example: `  fullbore import nginx /etc/nginx/nginx.conf -o fullbore.yaml
  fullbore import nginx /etc/nginx/sites-enabled/shop`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return importNginx(cmd, args[0], output) },
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "the `file` to write, in place of stdout")
	return cmd
}

func importNginx(cmd *cobra.Command, source, output string) error {
	if isSameFile(source, output) {
		return exit.BadInputf("-o %s would replace the nginx file", output)
	}
	outputDir := ""
	if output != "" {
		outputDir = filepath.Dir(output)
	}
	result, err := nginx.Import(source, outputDir)
	if err != nil {
		return exit.BadInput(err)
	}
	if output == "" {
		_, err = cmd.OutOrStdout().Write(result.YAML)
	} else {
		err = exit.BadInput(savefile.Write(output, result.YAML))
	}
	if err != nil || len(result.Losses) == 0 {
		return err
	}
	places := map[string]bool{}
	for _, loss := range result.Losses {
		places[loss.Place+loss.Directive] = true
		fmt.Fprintln(cmd.ErrOrStderr(), printable.Line(loss.String()))
	}
	return fmt.Errorf("%d of %d directives were not carried over, or only in part", len(places), result.Directives)
}

func isSameFile(a, b string) bool {
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}
