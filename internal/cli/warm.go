package cli

import (
	"github.com/spf13/cobra"

	"github.com/fullbore-go/fullbore/internal/cli/warmflags"
	"github.com/fullbore-go/fullbore/internal/warm"
)

const aboutSources = `

Each request goes to the node's address and keeps the URL's Host. --from reads a list, CSV, JSON Lines,
a sitemap or its index, or robots.txt, gzipped or not.`

func newWarm() *cobra.Command {
	return withWarming(warm.Warm, &cobra.Command{
		Use:   "warm [URL...]",
		Short: "Preload URLs on every node of a cache",
		Long:  "Preload URLs on every node of a cache." + aboutSources,
		Example: `  fullbore warm http://localhost:8080/ http://localhost:8080/about
  fullbore warm --from https://www.example.com/sitemap.xml --node 10.0.0.5 --node 10.0.0.6:8443 --verify
  some-queue-reader | fullbore warm --from - --nodes-file edges.txt --jsonl`,
	})
}

func newPurge() *cobra.Command {
	return withWarming(warm.Purge, &cobra.Command{
		Use:   "purge [URL...]",
		Short: "Purge URLs from every node of a cache",
		Long:  "Purge URLs from every node of a cache." + aboutSources,
		Example: `  fullbore purge http://localhost:8080/a.css
  fullbore purge http://localhost:8080/products/7 --tag products
  fullbore purge https://www.example.com/a.css --node http://10.0.0.7:6081 --warm --verify`,
	})
}

func withWarming(action warm.Action, cmd *cobra.Command) *cobra.Command {
	command := warmflags.Add(cmd.Flags(), action)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return command.Run(cmd.Context(), args, cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	return cmd
}
