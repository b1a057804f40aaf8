package tracing

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/record"
)

const someTrace, someSpan = "5e1f00d2c3b4a5968778695a4b3c2d1e", "c0ffee0123456789"

const someIDs = "-" + someTrace + "-" + someSpan + "-"

var sentTraceparent = regexp.MustCompile(`^00-([0-9a-f]{32})-([0-9a-f]{16})-(0[0-3])$`)

// propagate returns what a server gets for the given lines, when no new trace is sampled.
func propagate(t *testing.T, traceparents, tracestates []string) (traceID, flags, tracestate string) {
	t.Helper()
	var h message.Head
	for _, value := range tracestates {
		h.Fields = append(h.Fields, message.NewField("traceSTATE", value))
	}
	h.Fields = append(h.Fields, message.NewField("trace-state", "another"))
	for _, value := range traceparents {
		h.Fields = append(h.Fields, message.NewField("TraceParent", value))
	}
	var r record.Request
	trace := Trace{tracestate: []byte("left=over")}
	(&Tracer{sampler: sampler{parentBased: true}}).Begin(&trace, &h, &conn.Peer{}, &r)

	if len(h.Fields) < 2 || len(h.Fields) > 3 || string(h.Fields[0].Value) != "another" {
		t.Fatalf("%q became %v", traceparents, h.Fields)
	}
	parts := sentTraceparent.FindStringSubmatch(string(h.Fields[1].Value))
	if parts == nil || parts[1] != hex.EncodeToString(r.TraceID[:]) || parts[2] != fmt.Sprintf("%016x", trace.spanID) {
		t.Fatalf("%q became %q, for the trace %x and the span %x", traceparents, h.Fields[1].Value, r.TraceID, trace.spanID)
	}
	if len(h.Fields) == 3 {
		tracestate = string(h.Fields[2].Value)
	}
	return parts[1], parts[3], tracestate
}

func TestAValidTraceparentIsContinued(t *testing.T) {
	for value, want := range map[string]string{
		"00" + someIDs + "00": "00", "00" + someIDs + "01": "01", "00" + someIDs + "02": "02", "00" + someIDs + "fd": "01",
		"01" + someIDs + "01": "01", "fe" + someIDs + "09-more-TO-come": "01", "7a" + someIDs + "00-": "00",
	} {
		if id, flags, state := propagate(t, []string{value}, []string{"k=v"}); id != someTrace || flags != want || state != "k=v" {
			t.Errorf("%s became %s with the flags %s and the state %q", value, id, flags, state)
		}
	}
}

func TestAnyOtherTraceparentStartsANewTrace(t *testing.T) {
	const good = "00" + someIDs + "03"
	for _, values := range [][]string{
		{}, {""}, {good, good}, {good, ""}, {good + "," + good}, {good + "-"}, {good + "-more"}, {good[:54]}, {"0" + good},
		{strings.ToUpper(good)}, {"0A" + someIDs + "01"}, {"00" + someIDs + "0B"}, {"ff" + someIDs + "01"}, {"02" + someIDs + "01x"},
		{strings.Replace(good, someTrace, strings.Repeat("0", 32), 1)}, {strings.Replace(good, someSpan, strings.Repeat("0", 16), 1)},
		{strings.Replace(good, "c0ffee", "coffee", 1)}, {strings.ReplaceAll(good, "-", "_")},
	} {
		if id, flags, state := propagate(t, values, []string{"k=v"}); id == someTrace || strings.Trim(id, "0") == "" || flags != "00" || state != "" {
			t.Errorf("%q became %s with the flags %s and the state %q", values, id, flags, state)
		}
	}
}

func TestTracestate(t *testing.T) {
	var members []string
	for i := range maxMembers + 1 {
		members = append(members, fmt.Sprintf("%0256d=%0256d", i, i))
	}
	for _, c := range []struct{ lines, want string }{
		{"", ""}, {"b=1\n\na=2,c=3", "b=1,a=2,c=3"}, {", \t,a= 1 2 \t, ,b=~!", "a= 1 2,b=~!"}, {"9t_-*/@v=1", "9t_-*/@v=1"},
		{"a=new,b=1\na=old,ab=2", "a=new,b=1,ab=2"},
		{"a=1,B=2", ""}, {"a=1\nb", ""}, {"a=1,b=", ""}, {"a=1,=2", ""}, {"a=1,b =2", ""}, {"a=1,@b=2", ""}, {"a=1,b.c=2", ""},
		{"a=1,b=2=3", ""}, {"a=1,b=é", ""}, {"a=1,b=2\t3", ""}, {"a=1,k" + members[0], ""}, {"a=1," + members[0] + "v", ""},
		{strings.Join(members[:maxMembers], "\n"), strings.Join(members[:maxMembers], ",")}, {strings.Join(members, "\n"), ""},
	} {
		if id, _, got := propagate(t, []string{"00" + someIDs + "01"}, strings.Split(c.lines, "\n")); id != someTrace || got != c.want {
			t.Errorf("%.80q became %.80q in the trace %s, want %.80q", c.lines, got, id, c.want)
		}
	}
}

// FuzzTraceContext compares the parsers with the specification's grammar, as regular expressions.
func FuzzTraceContext(f *testing.F) {
	parentGrammar := regexp.MustCompile(`^([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}(-(?s:.*))?$`)
	memberGrammar := regexp.MustCompile(`^[a-z0-9][a-z0-9_*/@-]{0,255}=[ -+\--<>-~]{1,256}$`)
	f.Add("00"+someIDs+"01", "a=1, b@c=2", "a=3,,d= 4")
	f.Add("cc"+someIDs+"ff-x", "", "A=1")
	f.Fuzz(func(t *testing.T, parent, first, second string) {
		id, _, state := propagate(t, []string{parent}, []string{first, second})
		p := parentGrammar.FindStringSubmatch(parent)
		valid := p != nil && p[1] != "ff" && (p[1] != "00" || p[4] == "") && strings.Trim(p[2], "0") != "" && strings.Trim(p[3], "0") != ""
		if strings.Contains(parent, id) != valid {
			t.Fatalf("%q became the trace %s", parent, id)
		}
		var members, keys []string
		for member := range strings.SplitSeq(first+","+second, ",") {
			member = strings.Trim(member, " \t")
			if member == "" {
				continue
			}
			key, _, _ := strings.Cut(member, "=")
			if !slices.Contains(keys, key) {
				members = append(members, member)
			}
			keys = append(keys, key)
			valid = valid && memberGrammar.MatchString(member) && len(keys) <= maxMembers
		}
		if !valid {
			members = nil
		}
		if want := strings.Join(members, ","); state != want {
			t.Fatalf("%q and %q became %q, want %q", first, second, state, want)
		}
	})
}
