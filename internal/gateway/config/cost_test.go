package config

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// BenchmarkNextConfig is this package's part of a reload that puts one route before 5,000.
func BenchmarkNextConfig(b *testing.B) {
	c := &Config{Listen: []Listener{{Address: ":0"}}, Upstreams: map[string]Upstream{"u": {Servers: []Server{{URL: "http://127.0.0.1:1"}}}}}
	for i := range 5001 {
		c.Routes = append(c.Routes, Route{Match: Match{Host: fmt.Sprintf("tenant-%d.example.com", i), PathPrefix: "/api"}, Upstream: "u"})
	}
	former := WithDefaults(&Config{Listen: c.Listen, Upstreams: c.Upstreams, Routes: c.Routes[1:]})
	for name, step := range map[string]func(){
		"Validate":  func() { testenv.Must(b, c.Validate()) },
		"Successor": func() { Successor(c, former) },
		"Rules":     func() { Rules(former) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				step()
			}
		})
	}
}

func TestPlainNamesAreWhatIDNAMakesOfThem(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	parts := []string{"a", "xn", "-", ".", "0", "127", "Z", "_", "é", strings.Repeat("b", 31)}
	plain := 0
	for range 20_000 {
		name := ""
		for range random.IntN(12) {
			name += parts[random.IntN(len(parts))]
		}
		if !isPlainName(name) {
			continue
		}
		plain++
		got, err := endpoint.ParseHost(name)
		if got != name || err != nil {
			t.Fatalf("%q counts as plain, but reads as %q, %v", name, got, err)
		}
	}
	if plain < 1000 {
		t.Errorf("only %d names were plain", plain)
	}
}

func TestAConfigThatIsHandedOverGetsTheSameDefaults(t *testing.T) {
	c := sample()
	HandOver(c)
	if got, want := WithDefaults(c), WithDefaults(sample()); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

// BenchmarkGroupedConfig is this package's part of a reload of 5,000 routes in 100 groups, a tenth with regexes.
func BenchmarkGroupedConfig(b *testing.B) {
	c := &Config{Listen: []Listener{{Address: ":0"}}, Upstreams: map[string]Upstream{"u": {Servers: []Server{{URL: "http://127.0.0.1:1"}}}}}
	for i := range 100 {
		group := Route{Match: Match{Host: fmt.Sprintf("tenant-%d.example.com", i), PathPrefix: "/api"}, Upstream: "u", MaxBody: 1 << 20}
		for j := range 45 {
			group.Routes = append(group.Routes, Route{Match: Match{PathPrefix: fmt.Sprint("/api/", j)}})
		}
		for j := range 5 {
			group.Routes = append(group.Routes, Route{Match: Match{PathRegex: fmt.Sprintf(`/%d/%d/[a-z]+$`, i, j)}})
		}
		c.Routes = append(c.Routes, group)
	}
	former := WithDefaults(c)
	rules := Rules(former)
	b.ReportAllocs()
	for b.Loop() {
		testenv.Must(b, c.Validate())
		rules = Rules(Successor(c, former)) // they keep the regexes compiled, as the table in force does
	}
	runtime.KeepAlive(rules)
}
