// Package warmflags defines the flags of the warm and purge commands.
package warmflags

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/fullbore-go/fullbore/internal/cli/csvflags"
	"github.com/fullbore-go/fullbore/internal/input/units"
	"github.com/fullbore-go/fullbore/internal/warm"
	"github.com/fullbore-go/fullbore/internal/warm/warmrun"
)

// Add defines the flags of the command with the given action, and returns the Command that they fill in.
func Add(flags *pflag.FlagSet, action warm.Action) *warmrun.Command {
	c := &warmrun.Command{Options: warm.Options{Action: action, Timeout: 30 * time.Second, Resolver: warm.SystemResolver}}
	o := &c.Options
	flags.SortFlags = false
	flags.StringArrayVar(&c.From, "from", nil, "read URLs from this `source`: a file, a URL, or - for stdin; may repeat")
	flags.StringArrayVar(&o.Nodes, "node", nil, "a cache's `address`; each address of a name is a node; may repeat (default each URL's own host)")
	flags.StringArrayVar(&c.NodeFiles, "nodes-file", nil, "a `file` with a node on each line")
	flags.StringArrayVar(&c.Variants, "vary", nil, "a `header` that makes one more variant of each URL; may repeat")
	if action == warm.Purge {
		flags.StringArrayVar(&c.Tags, "tag", nil, "purge all that has this `tag` in Surrogate-Key, and prove it on the URL; may repeat")
		flags.BoolVar(&c.ThenWarm, "warm", false, "warm each URL on a node once it is purged there")
		flags.BoolVar(&o.Verify, "verify", false, "fetch every URL again, and fail unless the old copy is shown to be gone (default a sample)")
		flags.BoolVar(&c.NoVerify, "no-verify", false, "send only the purges, and fetch no sample to prove them")
		flags.StringVarP(&c.Method, "method", "X", "", "the `method` that purges, such as BAN (default PURGE)")
	} else {
		flags.BoolVar(&o.Verify, "verify", false, "fetch again, and fail unless the cache serves it")
		flags.StringVarP(&c.Method, "method", "X", "", "the `method` that warms (default GET)")
	}
	flags.BoolVarP(&o.Follow, "follow", "L", false, "follow redirects within a URL's host")
	flags.StringSliceVar(&c.AllowHosts, "allow-host", nil, "another `host` whose URLs a sitemap may list, or '*'; it gets no -H headers")
	csvflags.Add(flags, &c.CSV)
	flags.StringVar(&c.CSVColumn, "csv-column", "", "the `name` or number of a CSV file's column of URLs")
	flags.IntVarP(&o.Concurrency, "connections", "c", 8, "requests in flight on each node")
	flags.Var((*units.Rate)(&o.NodeRate), "node-rate", "the most requests a second to each node")
	flags.VarP((*units.Rate)(&o.Rate), "rate", "R", "the most requests a second in all")
	flags.IntVar(&o.Retries, "retries", 2, "tries after a broken connection, 429, 502, 503 or 504")
	flags.IntVar(&o.MaxFailures, "max-failures", 0, "stop after this many failed replies or timeouts (default no limit)")
	flags.Var((*units.Duration)(&o.Timeout), "timeout", "how long to wait for a whole reply")
	flags.StringArrayVarP(&c.Headers, "header", "H", nil, "a `header` as 'Name: value', or @file with one on each line; may repeat")
	flags.BoolVarP(&c.TLS.InsecureSkipVerify, "insecure", "k", false, "do not verify certificates")
	flags.BoolVar(&c.TLS.Legacy, "legacy-tls", false, "also offer RSA key exchange, CBC suites, and TLS 1.0 and 1.1")
	flags.StringVar(&c.TLS.CA, "cacert", "", "trust the authorities in this PEM `file`")
	flags.BoolVar(&o.DryRun, "dry-run", false, "list what would be sent to the nodes, and send none of it")
	flags.StringVar(&c.FailuresFile, "failures", "", "save what failed or was not done to this `file`, for --from")
	flags.BoolVar(&c.JSON, "json", false, "print one JSON object in place of the summary")
	flags.BoolVar(&c.JSONLines, "jsonl", false, "print a JSON line for each result in place of the summary")
	flags.StringVar(&c.AdminAddress, "admin", "", "the `address` for /metrics, /healthz and pprof")
	return c
}
