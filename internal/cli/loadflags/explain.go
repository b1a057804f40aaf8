package loadflags

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fullbore-go/fullbore/internal/input/suggest"
)

// foreignFlags are the flags of wrk, hey, ab, vegeta, h2load, ghz, k6 and curl that are spelled otherwise here.
var foreignFlags = []struct {
	flags  []string
	advice string
}{
	{[]string{"t", "threads", "cpus"}, "threads need no flag, as all cores are used (GOMAXPROCS limits them); -c sets the connections, -d the duration and --timeout the timeout"},
	{[]string{"q", "r", "qps", "rps"}, "use -R (--rate), the requests per second over all connections"},
	{[]string{"z", "time"}, "use -d (--duration)"},
	{[]string{"concurrency", "vus", "workers", "clients"}, "use -c (--connections), and -m for streams on each"},
	{[]string{"total", "iterations"}, "use -n (--requests)"},
	{[]string{"data", "data-raw", "data-binary", "b"}, "use --body, or --body-file"},
	{[]string{"D", "p", "data-file", "f"}, "use --body-file for a body, --targets for a file of requests, or -d for the duration"},
	{[]string{"T", "A", "metadata", "host", "user-agent"}, "use -H 'Name: value'"},
	{[]string{"request"}, "use -X (--method)"},
	{[]string{"u", "a", "user"}, "put the credentials in the URL, or use -H 'Authorization: …'"},
	{[]string{"h2"}, "use --http2 with https://, or an h2c:// URL"},
	{[]string{"L", "latency"}, "percentiles are always shown"},
	{[]string{"s", "script"}, "use --targets and --csv to vary requests, or write a scenario in Go"},
	{[]string{"call", "plaintext"}, "put the method in the URL: grpc://host:port/package.Service/Method, or grpcs:// for TLS"},
	{[]string{"disable-keepalive", "no-keepalive", "keepalive"}, "connections are kept alive, unless you add -H 'Connection: close'"},
	{[]string{"warm-up", "warm-up-time"}, "use --warmup"},
}

// ExplainError is a command's FlagErrorFunc. For a flag of another tool, it names the equivalent here.
func ExplainError(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	name, dashes := unknown.GetSpecifiedName(), "--"
	if unknown.GetSpecifiedShortnames() != "" {
		dashes = "-"
	}
	for _, foreign := range foreignFlags {
		if slices.Contains(foreign.flags, name) {
			return fmt.Errorf("unknown flag %s%s: %s", dashes, name, foreign.advice)
		}
	}
	var known []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { known = append(known, "--"+flag.Name) })
	if len(name) > 1 {
		return fmt.Errorf("%w%s", err, suggest.Hint(name, known))
	}
	return err
}
