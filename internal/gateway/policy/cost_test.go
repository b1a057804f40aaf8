package policy_test

import (
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/policy"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

var usualPolicies = map[string]string{
	"jwt":        "auth: {jwt: {key_file: KEYS, " + claimRules + ", claim_headers: {X-User: sub}}}",
	"api_key":    "auth: {api_keys: {keys: 0123456789abcdef}}",
	"basic":      "auth: {basic: {users_file: USERS, user_header: X-User}}",
	"query_key":  "auth: {api_keys: {query: key, keys: 0123456789abcdef}}",
	"rate_limit": "rate_limit: 1000000000/s",
	"addresses":  "allow: [10.0.0.0/8, 192.0.2.0/24], deny: 10.9.0.0/16",
	"cors":       "cors: {origins: 'https://*.test', credentials: true}",
	"variables":  "response_headers: {set: {A: '{{client_ip}} {{cookie a}} {{request_id}}'}}",
	"request_id": "request_id: true",
	"edits":      "request_headers: {set: {A: b}, remove: Cookie}, response_headers: {set: {C: d}}, rewrite: {prefix: /v2, host: inner}",
}

type lastVerdict struct{ policy.Verdict }

func (l *lastVerdict) Decided(v policy.Verdict) { l.Verdict = v }

// passage returns a function that takes one request through the policies, on a loop that it turns by hand.
func passage(t testing.TB, keys string) func() {
	good := signer{"a", jwt.SigningMethodRS256, rsaKey()}
	keys = strings.Replace(keys, "KEYS", fmt.Sprintf("%q", good.file(t)), 1)
	credentials := good.bearer(nil)
	if strings.Contains(keys, "USERS") {
		keys = strings.Replace(keys, "USERS", fmt.Sprintf("%q", testenv.TempFile(t, "users", userLine(t, "ann", "secret"))), 1)
		credentials = basic("ann:secret")
	}
	cfg := config.WithDefaults(gatewaytest.New(t).Config("upstreams: {app: {servers: http://127.0.0.1:1}}\nroutes: {upstream: app, %s}", keys))
	set, err := policy.NewHolder(slog.Default()).Compile(cfg, route.NewTable(config.Rules(cfg)), nil, nil)
	testenv.Must(t, err)
	group, err := loop.NewGroup(loop.Options{Loops: 1, Log: slog.Default()})
	testenv.Must(t, err)
	t.Cleanup(func() {
		group.Start()
		group.Stop()
	})
	request := message.Head{Method: []byte("GET"), Target: []byte("/a?b=c&key=0123456789abcdef")}
	for _, field := range []string{"Host: a", "Accept: */*", "Cookie: a=b", "Origin: https://a.test", "X-API-Key: 0123456789abcdef", credentials} {
		name, value, _ := strings.Cut(field, ": ")
		request.Fields = append(request.Fields, message.NewField(name, value))
	}
	var head, reply message.Head
	var verdict lastVerdict
	var peer conn.Peer
	local, client := policy.NewLocal(conn.NewLocal(group.Loops[0])), netip.MustParseAddr("192.0.2.1")
	return func() {
		head.Target, head.Method, head.Fields, reply.Fields = request.Target, request.Method, append(head.Fields[:0], request.Fields...), reply.Fields[:0]
		p := local.Begin(set.Chain(0), &verdict)
		for p.Run(&head, &peer, client); p.Waiting(); {
			group.Loops[0].Turn(loop.Never)
		}
		if verdict.Cause != message.Finished {
			t.Fatalf("%s: refused as %v", keys, verdict.Cause)
		}
		p.EditResponse(&reply, false)
		p.End()
	}
}

func TestPoliciesAllocateNothing(t *testing.T) {
	for name, keys := range usualPolicies {
		if n := testing.AllocsPerRun(200, passage(t, keys)); n > 0 {
			t.Errorf("%s: %v allocations for each request", name, n)
		}
	}
}

func BenchmarkGuards(b *testing.B) {
	for name, keys := range usualPolicies {
		b.Run(name, func(b *testing.B) {
			pass := passage(b, keys)
			b.ReportAllocs()
			for b.Loop() {
				pass()
			}
		})
	}
}
