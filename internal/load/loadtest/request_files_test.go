package loadtest_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/fullbore-go/fullbore/internal/load/loadtest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestVegetasBodyNeedsTheFormatsName(t *testing.T) {
	t.Parallel()
	var seen ledger
	s := serve(t, seen.of(func(_ *http.Request, body string) string { return body }))
	file := testenv.TempFile(t, "t.jsonl", `{"method":"POST","url":"`+s.URL+`","body":"eyJpdGVtIjo3fQ=="}`)
	start(t, "load", "--targets", file, "-n", "1").exits(2, "t.jsonl:1: ", "--targets-format")
	load(t, 0, "--targets", file, "--targets-format", "vegeta", "-n", "2")
	seen.want(t, map[string]int{`{"item":7}`: 2})
}

func TestCSVIsReadByTheColumnsThatAreUsed(t *testing.T) {
	t.Parallel()
	var seen ledger
	s := serve(t, seen.of(func(r *http.Request, _ string) string { return r.Header.Get("Cookie") }))
	args := func(csv string, more ...string) []string {
		return append(more, s.URL, "-n", "2", "-H", "Cookie: {{cookie}}", "--csv", testenv.TempFile(t, "c.csv", csv))
	}
	load(t, 0, args("cookie\nsid=1; lang=en\nsid=2; lang=de\n")...)
	seen.want(t, map[string]int{"sid=1; lang=en": 1, "sid=2; lang=de": 1})

	const twoWays = "Cookie\nuser;cookie\nann;a=1\n"
	start(t, args(twoWays, "load")...).exits(2, "two ways", "--csv-separator")
	start(t, args("cokie\na=1\n", "load")...).exits(2, `did you mean "cokie"`)
	load(t, 0, args(twoWays, "--csv-separator", ";")...)
	load(t, 0, args(twoWays, "--csv-header", "2")...)
	seen.want(t, map[string]int{"a=1": 4})
}

func TestFoldedResponseHeaderIsTaken(t *testing.T) {
	t.Parallel()
	address := serveRaw(t, func(c net.Conn) {
		for requests := bufio.NewReader(c); ; {
			if _, err := http.ReadRequest(requests); err != nil {
				return
			}
			_, _ = io.WriteString(c, "HTTP/1.1 200 OK\r\nLink: </a>,\r\n\t</b>\r\nContent-Length:\r\n 2\r\n\r\nhi")
		}
	})
	if run := load(t, 0, address, "-n", "5", "-c", "1", "--expect-body", "hi"); run.Succeeded != 5 {
		t.Errorf("%d succeeded: %v", run.Succeeded, run.ErrorSamples)
	}
}

// It is not parallel, since it counts what the whole process allocates.
func TestTargetsShareOneBodyAndHeader(t *testing.T) {
	const targets = 2000
	dir, large := t.TempDir(), strings.Repeat("x", 200_000)
	list := func(format string) string {
		var text strings.Builder
		for i := range targets {
			fmt.Fprintf(&text, format, i)
		}
		return testenv.WriteFile(t, dir, fmt.Sprint(len(format)), text.String())
	}
	testenv.WriteFile(t, dir, "body", large)
	schema := testenv.WriteFile(t, dir, "a.proto", `syntax = "proto3"; message M { string s = 1; } service S { rpc Do(M) returns (M); }`)
	for name, request := range map[string]loadtest.Request{
		"--body":   {Targets: list("http://127.0.0.1:1/%d\n"), Body: large},
		"@file":    {Targets: list("POST http://127.0.0.1:1/%d\n@body\n")},
		"template": {Targets: list("http://127.0.0.1:1/%d\n"), Body: large + "{{a}}", CSV: testenv.TempFile(t, "a.csv", "a\n1\n")},
		"header":   {Targets: list("http://127.0.0.1:1/%d\n"), Headers: []string{"Cookie: " + large[:50_000]}},
		"gRPC":     {Targets: list("grpc://127.0.0.1:1/S/Do\nN: %d\n"), Body: `{"s":"` + large + `"}`, Protos: []string{schema}},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := request.Subject(t.Context(), "")
		runtime.ReadMemStats(&after)
		if each := (after.TotalAlloc - before.TotalAlloc) / targets; err != nil || each > 40_000 {
			t.Errorf("%s: %d bytes for each target, %v", name, each, err)
		}
	}
}

func TestNewerEditionIsReadFromAProtoset(t *testing.T) {
	t.Parallel()
	const url, service = "grpc://127.0.0.1:1/S/Do", " service S { rpc Do(M) returns (M); }"
	dir := t.TempDir()
	testenv.WriteFile(t, dir, "m.proto", `edition = "2024"; message M {}`)
	for _, text := range []string{
		`edition = "2024"; message M {}` + service,
		"// Orders\nedition = '2024';\nexport message M {}" + service,
		`syntax = "proto3"; import "m.proto";` + service,
	} {
		request := loadtest.Request{Protos: []string{testenv.WriteFile(t, dir, "s.proto", text)}}
		if _, err := request.Subject(t.Context(), url); err == nil || !strings.Contains(err.Error(), "--protoset") {
			t.Errorf("%s gave %v", text, err)
		}
	}
	set, err := proto.Marshal(&descriptorpb.FileDescriptorSet{File: []*descriptorpb.FileDescriptorProto{{
		Name: new("s.proto"), Syntax: new("editions"), Edition: descriptorpb.Edition_EDITION_2024.Enum(),
		MessageType: []*descriptorpb.DescriptorProto{{Name: new("M")}},
		Service: []*descriptorpb.ServiceDescriptorProto{{
			Name: new("S"), Method: []*descriptorpb.MethodDescriptorProto{{Name: new("Do"), InputType: new(".M"), OutputType: new(".M")}},
		}},
	}}})
	testenv.Must(t, err)
	_, err = loadtest.Request{Protosets: []string{testenv.TempFile(t, "s.pb", string(set))}, Body: "{}"}.Subject(t.Context(), url)
	testenv.Must(t, err)
}
