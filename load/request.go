package load

import (
	"context"

	"github.com/fullbore-go/fullbore/internal/load/loadtest"
)

// A Request is a [Target] that the command's own engine sends, at the command's cost. Each field is
// the flag in its comment. URL, Headers and Body may hold placeholders such as {{counter}}.
type Request struct {
	// URL picks the protocol by its scheme: http, https, h2c, grpc, grpcs, frame or frames.
	URL      string
	Method   string   // -X: GET, or POST with a body
	Headers  []string // -H: each as "Name: value"
	Body     string   // --body: JSON for gRPC
	BodyFile string   // --body-file
	Targets  string   // --targets: a file of requests
	CSV      string   // --csv: a file whose columns fill placeholders
	Literal  bool     // --literal: send {{braces}} as they are

	ExpectStatus []string // --expect-status: such as "404", "2xx" or "NOT_FOUND"
	ExpectBody   string   // --expect-body

	HTTP2             bool   // --http2
	Insecure          bool   // -k
	LegacyTLS         bool   // --legacy-tls
	CACert, Cert, Key string // --cacert, --cert, --key: PEM files

	Protos, ImportPaths, Protosets []string // --proto, -I, --protoset: a gRPC schema in place of reflection

	Layout, Credential string // --layout, --credential: for framed TCP
}

func (r Request) subject(ctx context.Context) (*loadtest.Subject, error) {
	return loadtest.Request{
		Method: r.Method, Headers: r.Headers, Body: r.Body, BodyFile: r.BodyFile, Targets: r.Targets, CSV: r.CSV, Literal: r.Literal,
		ExpectStatus: r.ExpectStatus, ExpectBody: r.ExpectBody,
		HTTP2: r.HTTP2, Insecure: r.Insecure, LegacyTLS: r.LegacyTLS, CACert: r.CACert, Cert: r.Cert, Key: r.Key,
		Protos: r.Protos, ImportPaths: r.ImportPaths, Protosets: r.Protosets, Layout: r.Layout, Credential: r.Credential,
	}.Subject(ctx, r.URL)
}
