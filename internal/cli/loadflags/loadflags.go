// Package loadflags defines the flags of the commands that send load. It imports no other product.
package loadflags

import (
	"github.com/spf13/pflag"

	"github.com/fullbore-go/fullbore/internal/cli/csvflags"
	"github.com/fullbore-go/fullbore/internal/input/units"
	"github.com/fullbore-go/fullbore/internal/load/loadtest"
)

// addMissing adds the flags of define, except those that the command has already defined itself.
func addMissing(to *pflag.FlagSet, define func(*pflag.FlagSet)) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	to.SortFlags = false
	define(flags)
	to.AddFlagSet(flags)
}

// addLoad defines the flags that say how hard and how long to send.
func addLoad(to *pflag.FlagSet, l *loadtest.Load) {
	addMissing(to, func(flags *pflag.FlagSet) {
		flags.VarP(&countList{&l.Connections, ""}, "connections", "c", "connections; a list such as 1,10,50 runs a sweep (default 10, or 64 with -R)")
		flags.VarP(&countList{&l.Streams, "; the HTTP method is -X"}, "streams", "m", "requests in flight on each connection; a list runs a sweep (default 1)")
		flags.VarP(&positiveDuration{&l.Duration, "; a request's body is --body"}, "duration", "d", "how long to send (default 10s)")
		flags.VarP((*count)(&l.Requests), "requests", "n", "exactly how many requests to send")
		flags.VarP((*units.Rate)(&l.Rate), "rate", "R", "requests per second over all connections, sent on schedule whatever the replies do")
		flags.Var((*units.Duration)(&l.Ramp), "ramp", "raise the rate evenly from zero over this time")
		flags.Var((*units.Duration)(&l.Warmup), "warmup", "send for this long before measuring")
		flags.Var(&positiveDuration{&l.Timeout, ""}, "timeout", "how long to wait for a whole reply (default 30s)")
	})
}

// AddSteadyLoad defines the flags that say how hard and how long to send, for a command that runs no sweep.
func AddSteadyLoad(to *pflag.FlagSet, l *loadtest.Load) {
	addLoad(to, l)
	to.Lookup("connections").Usage = "connections (default 10, or 64 with -R)"
	to.Lookup("streams").Usage = "requests in flight on each connection (default 1)"
}

// AddOutput defines --json and -o.
func AddOutput(to *pflag.FlagSet, o *loadtest.Output) {
	addMissing(to, func(flags *pflag.FlagSet) {
		flags.BoolVar(&o.JSON, "json", false, "print one JSON object in place of the summary")
		flags.StringArrayVarP(&o.Files, "output", "o", nil, "save the result as a .json or .html `file`; may repeat")
	})
}

// AddOptions defines the flags that do not depend on what is sent.
func AddOptions(to *pflag.FlagSet, o *loadtest.Options) {
	addLoad(to, &o.Load)
	addMissing(to, func(flags *pflag.FlagSet) {
		flags.StringArrayVar(&o.Checks, "check", nil, "a `limit` that decides the exit code, such as 'p99<50ms' or 'failed<0.1%'; may repeat")
		flags.BoolVar(&o.FindMax, "find-max", false, "find the highest rate that keeps the checks, from -R, with -d (default 3s) for each try")
		flags.Var((*shard)(&o.Shard), "shard", "send only one machine's part of -c, -n and -R; the first of three is 0/3")
		flags.Var((*startTime)(&o.StartAt), "start-at", "begin at this time, as 2030-01-02T15:04:05Z or Unix seconds")
	})
	AddOutput(to, &o.Output)
}

// AddRequest defines the flags that describe requests and their expected responses.
func AddRequest(to *pflag.FlagSet, r *loadtest.Request) {
	addMissing(to, func(flags *pflag.FlagSet) {
		flags.StringVarP(&r.Method, "method", "X", "", "the HTTP `method` (default GET, or POST with a body)")
		flags.StringArrayVarP(&r.Headers, "header", "H", nil, "a `header` as 'Name: value', or @file with one on each line; may repeat")
		flags.StringVar(&r.Body, "body", "", "the body's `text`; JSON for gRPC")
		flags.StringVar(&r.BodyFile, "body-file", "", "read the body from this `file`")
		flags.StringVar(&r.Targets, "targets", "", "a `file` of requests with weights: URLs, vegeta's http format or JSON Lines")
		flags.Var(&r.TargetsFormat, "targets-format", "whose JSON Lines --targets holds: vegeta, with bodies in base64, or fullbore")
		flags.StringVar(&r.CSV, "csv", "", "a `file` whose columns fill {{name}} in the URL, headers and body, a row for each request")
		csvflags.Add(flags, &r.CSVFormat)
		flags.BoolVar(&r.Literal, "literal", false, "send {{braces}} as they are")
		flags.StringSliceVar(&r.ExpectStatus, "expect-status", nil, "the `statuses` that count as a success, such as 200,404, 2xx or NOT_FOUND")
		flags.StringVar(&r.ExpectBody, "expect-body", "", "`text` that a reply must hold to count as a success")
		flags.BoolVar(&r.HTTP2, "http2", false, "speak HTTP/2 to https:// URLs")
		flags.BoolVarP(&r.Insecure, "insecure", "k", false, "do not verify the server's certificate")
		flags.BoolVar(&r.LegacyTLS, "legacy-tls", false, "also offer RSA key exchange, CBC suites, and TLS 1.0 and 1.1")
		flags.StringVar(&r.CACert, "cacert", "", "trust the authorities in this PEM `file`")
		flags.StringVar(&r.Cert, "cert", "", "the client's certificate, as a PEM `file`")
		flags.StringVar(&r.Key, "key", "", "the PEM `file` with its key, unless --cert holds it")
		flags.StringArrayVar(&r.Protos, "proto", nil, "a .proto `file` with the gRPC schema, in place of reflection; may repeat")
		flags.StringArrayVarP(&r.ImportPaths, "import-path", "I", nil, "a `folder` in which to find imports; may repeat")
		flags.StringArrayVar(&r.Protosets, "protoset", nil, "a compiled descriptor set `file`; may repeat")
		flags.StringVar(&r.Layout, "layout", "", "the layout `file` of a frame:// server, if not the default one")
		flags.StringVar(&r.Credential, "credential", "", "log in to a frame:// server with this `text` on each connection")
	})
}
