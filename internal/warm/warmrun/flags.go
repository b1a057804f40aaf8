// Package warmrun is the warm and purge commands below their names: flags, sources of URLs, and views.
package warmrun

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
	"github.com/fullbore-go/fullbore/internal/input/headerline"
	"github.com/fullbore-go/fullbore/internal/input/pemfile"
	"github.com/fullbore-go/fullbore/internal/input/table"
	"github.com/fullbore-go/fullbore/internal/input/units"
	"github.com/fullbore-go/fullbore/internal/warm"
)

const maxConcurrency, maxRetries = 2048, 100

// Flags are those of one of the two commands.
type Flags struct {
	options warm.Options

	from, nodeFiles, allowHosts []string
	headers, variants           []string
	method, failures, admin     string
	tls                         pemfile.Client
	csv                         table.Format
	csvColumn                   string
	thenWarm, noVerify          bool
	json, jsonl                 bool
}

// NewFlags defines the flags of the command whose own action is given.
func NewFlags(action warm.Action, flags *pflag.FlagSet) *Flags {
	f := &Flags{options: warm.Options{Action: action, Timeout: 30 * time.Second, Resolver: upstream.SystemResolver}}
	o := &f.options
	flags.SortFlags = false
	flags.StringArrayVar(&f.from, "from", nil, "read URLs from this `source`: a file, a URL, or - for stdin; may repeat")
	flags.StringArrayVar(&o.Nodes, "node", nil, "a cache's `address`; each address of a name is a node; may repeat (default each URL's own host)")
	flags.StringArrayVar(&f.nodeFiles, "nodes-file", nil, "a `file` with a node on each line")
	flags.StringArrayVar(&f.variants, "vary", nil, "a `header` that makes one more variant of each URL; may repeat")
	if action == warm.Purge {
		flags.BoolVar(&f.thenWarm, "warm", false, "warm each URL on a node once it is purged there")
		flags.BoolVar(&o.Verify, "verify", false, "fetch every URL again, and fail unless the old copy is shown to be gone (default a sample)")
		flags.BoolVar(&f.noVerify, "no-verify", false, "send only the purges, and fetch no sample to prove them")
		flags.StringVarP(&f.method, "method", "X", "", "the `method` that purges, such as BAN (default PURGE)")
	} else {
		flags.BoolVar(&o.Verify, "verify", false, "fetch again, and fail unless the cache serves it")
		flags.StringVarP(&f.method, "method", "X", "", "the `method` that warms (default GET)")
	}
	flags.BoolVarP(&o.Follow, "follow", "L", false, "follow redirects within a URL's host")
	flags.StringSliceVar(&f.allowHosts, "allow-host", nil, "another `host` whose URLs a sitemap may list, or '*'; it gets no -H headers")
	f.csv.AddFlags(flags)
	flags.StringVar(&f.csvColumn, "csv-column", "", "the `name` or number of a CSV file's column of URLs")
	flags.IntVarP(&o.Concurrency, "connections", "c", 8, "requests in flight on each node")
	flags.Var((*units.Rate)(&o.NodeRate), "node-rate", "the most requests a second to each node")
	flags.VarP((*units.Rate)(&o.Rate), "rate", "R", "the most requests a second in all")
	flags.IntVar(&o.Retries, "retries", 2, "tries after a broken connection, 429, 502, 503 or 504")
	flags.IntVar(&o.MaxFailures, "max-failures", 0, "stop after this many failed replies or timeouts (default no limit)")
	flags.Var((*units.Duration)(&o.Timeout), "timeout", "how long to wait for a whole reply")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "a `header` as 'Name: value', or @file with one on each line; may repeat")
	flags.BoolVarP(&f.tls.InsecureSkipVerify, "insecure", "k", false, "do not verify certificates")
	flags.BoolVar(&f.tls.Legacy, "legacy-tls", false, "also offer RSA key exchange, CBC suites, and TLS 1.0 and 1.1")
	flags.StringVar(&f.tls.CA, "cacert", "", "trust the authorities in this PEM `file`")
	flags.BoolVar(&o.DryRun, "dry-run", false, "list what would be sent to the nodes, and send none of it")
	flags.StringVar(&f.failures, "failures", "", "save what failed or was not done to this `file`, for --from")
	flags.BoolVar(&f.json, "json", false, "print one JSON object in place of the summary")
	flags.BoolVar(&f.jsonl, "jsonl", false, "print a JSON line for each result in place of the summary")
	flags.StringVar(&f.admin, "admin", "", "the `address` for /metrics, /healthz and pprof")
	return f
}

// read checks the flags, and reads the files that they name.
func (f *Flags) read() (o warm.Options, err error) {
	o = f.options
	switch {
	case f.json && f.jsonl:
		return o, errors.New("give --json or --jsonl, not both")
	case o.Verify && f.noVerify:
		return o, errors.New("give --verify or --no-verify, not both")
	case o.Concurrency < 1 || o.Concurrency > maxConcurrency:
		return o, fmt.Errorf("-c must be from 1 to %d", maxConcurrency)
	case o.Retries < 0 || o.Retries > maxRetries:
		return o, fmt.Errorf("--retries must be from 0 to %d", maxRetries)
	case o.MaxFailures < 0:
		return o, errors.New("--max-failures cannot be negative")
	case o.Timeout <= 0:
		return o, errors.New("--timeout must be above 0")
	case f.method != "" && !message.IsToken([]byte(f.method)):
		return o, fmt.Errorf("-X: %q is not a method", f.method)
	}
	o.WarmMethod, o.PurgeMethod = http.MethodGet, "PURGE"
	if o.Action == warm.Purge {
		o.PurgeMethod = cmp.Or(strings.ToUpper(f.method), o.PurgeMethod)
	} else {
		o.WarmMethod = cmp.Or(strings.ToUpper(f.method), o.WarmMethod)
	}
	o.Sample = !f.noVerify
	if f.thenWarm {
		o.Action = warm.PurgeWarm
	}
	lines, err := headerline.Expand(f.headers)
	if err == nil {
		o.Headers, err = warm.ParseHeaders(lines)
	}
	if err != nil {
		return o, fmt.Errorf("-H: %w", err)
	}
	o.Variants, err = warm.ParseHeaders(f.variants)
	if err != nil {
		return o, fmt.Errorf("--vary: %w", err)
	}
	o.TLS, err = pemfile.ClientTLS(f.tls)
	if err != nil {
		return o, fmt.Errorf("--cacert: %w", err)
	}
	o.Nodes, err = f.readNodes()
	return o, err
}
