package message

import (
	"bytes"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestEveryKindIsFound(t *testing.T) {
	for k := Other + 1; k < kindCount; k++ {
		name := kindNames[k]
		for _, spelling := range []string{name, strings.ToUpper(name), http.CanonicalHeaderKey(name)} {
			if got := KindOf([]byte(spelling)); got != k || name == "" {
				t.Errorf("%q is kind %d, want %d: do two names share a kindSlot?", spelling, got, k)
			}
		}
		for i := range name {
			near := []byte(name)
			near[i] ^= 1
			if KindOf(near) != Other {
				t.Errorf("%q passes for %q", near, name)
			}
		}
	}
	for _, name := range []string{"", "x", "content\rlength", "\u212aeep-alive"} {
		if KindOf([]byte(name)) != Other {
			t.Errorf("%q has a kind", name)
		}
	}
}

func checkValueLen(t *testing.T, b []byte) {
	want := slices.IndexFunc(append(slices.Clip(b), 0), func(c byte) bool { return c < 0x20 && c != '\t' || c == 0x7f })
	if got := ValueLen(b); got != want {
		t.Fatalf("ValueLen(%q) = %d, want %d", b, got, want)
	}
}

// The fillers are those at which a borrow could cross from one byte of a word to the next.
func TestValueLenAtEveryPlace(t *testing.T) {
	for _, filler := range []byte{'\t', ' ', '!', '~', 0x80, 0x9f, 0xff} {
		for at := range 19 {
			for c := range 256 {
				b := bytes.Repeat([]byte{filler}, 19)
				b[at] = byte(c)
				checkValueLen(t, b)
			}
		}
	}
}

func FuzzValueLen(f *testing.F) {
	f.Add([]byte("text/html; q=0.9\t\xff\r\n"))
	f.Fuzz(checkValueLen)
}

func TestSyntax(t *testing.T) {
	decimal := func(b []byte) bool { _, ok := ParseDecimal(b); return ok }
	for _, rule := range []struct {
		name      string
		holds     func([]byte) bool
		good, bad []string
	}{
		{"token", IsToken, []string{"GET", "x_y.z", "!#$%&'*+-.^_`|~"}, []string{"", "a b", "a:", "é", "(a)", "a\x00"}},
		{"target", IsTarget, []string{"/", "//a", "/a%2Fb;v=1?x=%zz", "/é", "/?%"}, []string{"", "a", "*", "/a b", "/#", "/?#", "/%", "/%2", "/%zz", "/\x7f"}},
		{"authority", IsAuthority, []string{"", "a.b", "a:80", "a:", "[::1]", "[::1]:80"}, []string{":80", "u@a", "a:b", "a/b", "a b", "a,b", "[::1", "[1.2.3.4]", "[::1%e]", "[::1]x", "[]"}},
		{"decimal", decimal, []string{"0", "007", "999999999999999999"}, []string{"", "+1", "-1", "1 ", "0x1", "1,1", "9223372036854775808"}},
	} {
		for _, text := range slices.Concat(rule.good, rule.bad) {
			if got := rule.holds([]byte(text)); got != slices.Contains(rule.good, text) {
				t.Errorf("%q as a %s: %v", text, rule.name, got)
			}
		}
	}
}

func TestMembers(t *testing.T) {
	if got := bytes.Join(slices.Collect(Members([]byte(" a ,, \tb c,"))), []byte("|")); string(got) != "a|b c" {
		t.Errorf("got %q", got)
	}
}

func TestCopyOwnsItsText(t *testing.T) {
	sample := func() *Head {
		return &Head{
			Method: []byte("GET"), Authority: []byte("a"), Target: []byte("/"), Reason: []byte("r"), Upgrade: []byte("u"),
			Fields: []Field{NewField("Cookie", "v")}, Length: 3, Close: true,
		}
	}
	var h Head
	source := sample()
	if store := h.CopyFrom(source, nil); len(store) != source.Size() {
		t.Errorf("%d bytes were stored, and Size is %d", len(store), source.Size())
	}
	for _, text := range [][]byte{source.Method, source.Authority, source.Target, source.Reason, source.Upgrade, source.Fields[0].Name, source.Fields[0].Value} {
		clear(text)
	}
	_ = append(h.Method, '!') // must not run into its neighbour
	if !reflect.DeepEqual(&h, sample()) {
		t.Errorf("the copy changed: %+v", h)
	}
}

func TestEveryCauseIsDescribed(t *testing.T) {
	labels := map[string]bool{"": true}
	for c := Finished + 1; c < CauseCount; c++ {
		if labels[c.String()] || c.Status() < 400 || c.ProxyStatus() == "" || c.GRPCCode() == GRPCOK {
			t.Errorf("cause %d: %+v", c, causes[c])
		}
		labels[c.String()] = true
	}
}

func TestGRPC(t *testing.T) {
	for text, want := range map[string]time.Duration{"5n": 5, "20m": 20 * time.Millisecond, "2M": 2 * time.Minute, "S": 0, "1s": 0, "-1S": 0, "123456789S": 0} {
		if got, ok := ParseGRPCTimeout([]byte(text)); ok != (want > 0) || got != want {
			t.Errorf("timeout %q is %v, %v", text, got, ok)
		}
	}
	if got, _ := ParseGRPCTimeout([]byte("99999999H")); got < 50*365*24*time.Hour {
		t.Errorf("the longest timeout overflowed to %v", got)
	}
	for contentType, want := range map[string]bool{"application/grpc": true, "application/grpc+proto": true, "application/grpc-web": false, "text/plain": false} {
		if h := (Head{Fields: []Field{NewField("content-type", contentType)}}); h.IsGRPC() != want {
			t.Errorf("%s as gRPC: want %v", contentType, want)
		}
	}
	for text, want := range map[string]GRPCCode{"0": GRPCOK, "14": GRPCUnavailable, "17": GRPCUnknown, "256": GRPCUnknown, "": GRPCUnknown} {
		if got, _ := GRPCCodeOf([]Field{NewField("grpc-status", text)}); got != want {
			t.Errorf("status %q is %v", text, got)
		}
	}
}
