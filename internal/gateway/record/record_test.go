package record

import (
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

func TestEveryCauseIsExplained(t *testing.T) {
	for cause := message.Finished + 1; cause < message.CauseCount; cause++ {
		if explanations[cause] == "" {
			t.Errorf("%v has no explanation", cause)
		}
	}
}

func TestDetailOfManyAttemptsStaysShort(t *testing.T) {
	r := Request{Status: 502, Cause: message.ConnectRefused}
	for range 50 {
		r.BeginAttempt("10.0.0.1:80", nil, 1).Cause = message.ConnectRefused
	}
	if detail := r.ErrorDetail(); strings.Count(detail, "refused") != 4 || !strings.HasSuffix(detail, "50 attempts in all") {
		t.Error(detail)
	}
}

func FuzzTraceparent(f *testing.F) {
	const ids = "-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-"
	for _, seed := range []string{
		"00" + ids + "01", "00" + ids + "01-", "cc" + ids + "09-more", "cc" + ids + "09more", "ff" + ids + "01", "00" + ids + "0g",
		"00" + strings.ToUpper(ids) + "01", "00-" + strings.Repeat("0", 32) + ids[33:] + "01", "00" + ids[:34] + "0000000000000000-01", "",
	} {
		f.Add(seed)
	}
	grammar := regexp.MustCompile(`(?s)^([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}(-.*)?$`)
	f.Fuzz(func(t *testing.T, value string) {
		m := grammar.FindStringSubmatch(value)
		want := m != nil && m[1] != "ff" && (m[1] != "00" || m[4] == "") && strings.Trim(m[2], "0") != "" && strings.Trim(m[3], "0") != ""
		if p, valid := ParseTraceparent([]byte(value)); valid != want || valid == (p == Traceparent{}) {
			t.Errorf("%q gives %x, %v", value, p, valid)
		}
	})
}

func TestServerLatencyIsOfRecentAttempts(t *testing.T) {
	var stats ServerStats
	now := loop.Time(time.Hour)
	p99After := func(seconds int, took time.Duration) time.Duration {
		for range seconds {
			now = now.Add(time.Second)
			a := Attempt{Stats: &stats, Connected: now}
			a.Count(&Timing{PhaseUpstream: took, PhaseClient: time.Hour}, now)
		}
		var recent Window
		recent.Merge(&stats.Windows[0])
		recent.Merge(&stats.Windows[1])
		return recent.Latencies.Quantile(0.99).Round(100 * time.Millisecond)
	}
	p99After(30, time.Second)
	if got := p99After(5, 100*time.Millisecond); got != time.Second {
		t.Errorf("5 s after a slow spell, p99 is %v", got)
	}
	if got := p99After(16, 100*time.Millisecond); got != 100*time.Millisecond {
		t.Errorf("21 s after it, p99 is %v", got)
	}
	p99After(30, time.Second)
	now = now.Add(2 * time.Minute)
	if got := p99After(1, 100*time.Millisecond); got != 100*time.Millisecond {
		t.Errorf("after a long silence, p99 is %v", got)
	}
}

// BenchmarkRecord is what this package adds to a gRPC call on a route with policies.
func BenchmarkRecord(b *testing.B) {
	h := &message.Head{Method: []byte("POST"), Authority: []byte("api.example.com"), Target: []byte("/shop.Orders/Get"), Fields: []message.Field{
		message.NewField("content-type", "application/grpc"), message.NewField("user-agent", "grpc-go/1.70.0"), message.NewField("grpc-timeout", "1S"),
	}}
	var r Request
	var stats ServerStats
	b.ReportAllocs()
	for b.Loop() {
		r.NoteHead(h, netip.IPv6Loopback())
		r.KeepText()
		r.BeginAttempt("10.0.0.1:9000", &stats, 1).Connected = 1
		r.Timing[PhaseUpstream] = time.Millisecond
		r.CountAttempts()
		r.Clear()
	}
}
