package gateway_test

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/gateway"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestProblemsOfAFileHaveTheirLineAndPath(t *testing.T) {
	path := testenv.TempFile(t, "f.yaml", "listen: :0\nupstreams: {api: {servers: http://a}}\nroutes:\n  - upstream: apii\n    max_body: lots\n")
	_, err := gateway.Load(path)
	var problems gateway.Problems
	if !errors.As(err, &problems) || len(problems) != 2 {
		t.Fatalf("got %#v", err)
	}
	want := gateway.Problem{File: path, Line: 4, Column: 15, Path: "routes[0].upstream", Message: `route 1 names upstream "apii"; did you mean "api"?`}
	if problems[0] != want || problems[1].Path != "routes[0].max_body" || problems[1].Line != 5 {
		t.Errorf("got %#v", problems)
	}
	if !strings.HasPrefix(err.Error(), path+":4:15: "+want.Message+"\n"+path+":5:15: ") {
		t.Errorf("got %v", err)
	}
}

func TestStartAndReloadGiveProblems(t *testing.T) {
	good := handlerConfig(http.NotFoundHandler())
	g, err := gateway.Start(good, nil)
	testenv.Must(t, err)
	defer g.Close()
	bad := handlerConfig(http.NotFoundHandler())
	bad.Routes[0].Match.Path = "x"
	_, startErr := gateway.Start(bad, nil)
	for _, err := range []error{bad.Validate(), startErr, g.Reload(bad)} {
		var problems gateway.Problems
		if !errors.As(err, &problems) || len(problems) != 1 || problems[0].Path != "routes[0].match.path" {
			t.Errorf("got %#v", err)
		}
	}
}

func TestALoadedConfigRemembersItsFileAfterEdits(t *testing.T) {
	path := testenv.TempFile(t, "f.yaml", "listen: :0\nupstreams:\n  spare: {servers: http://a}\nroutes: {respond: 200, allow: 10.0.0.0/8}\n")
	cfg, err := gateway.Load(path)
	testenv.Must(t, err)
	edited := *cfg
	edited.Routes[0].Allow = nil // in a file, an empty list is an error
	testenv.Must(t, edited.Validate())
	if got := edited.Warnings(); !slices.Equal(got, []string{path + `:3:3: no route uses upstream "spare"`}) {
		t.Errorf("got %q", got)
	}
	if got := edited.Files(); !slices.Equal(got, []string{path}) {
		t.Errorf("got %q", got)
	}
}

func TestValuesReadAsInAFile(t *testing.T) {
	var size gateway.Size
	var key gateway.Key
	var rate gateway.Rate
	var open gateway.OpenToAll
	testenv.Must(t, errors.Join(size.UnmarshalText([]byte("64KiB")), key.UnmarshalText([]byte("header:X-User")),
		rate.UnmarshalText([]byte("5/10s")), open.UnmarshalText([]byte("none"))))
	got := fmt.Sprint(size, key == gateway.Key{From: gateway.FromHeader, Name: "X-User"}, rate, open)
	if got != "64KiB true {5 10s} true" {
		t.Errorf("got %s", got)
	}
	if size.Set("big") == nil || key.UnmarshalText([]byte("nose")) == nil {
		t.Error("bad text was read")
	}
}

func TestAConfigCanBeLoggedAsJSONWithoutItsPrivateKeys(t *testing.T) {
	certificate := testenv.NewCertificate(t, "a.test").Certificate
	text, err := json.Marshal(withListener(gateway.Listener{Certificates: []tls.Certificate{certificate}}))
	if err != nil || strings.Contains(string(text), "PrivateKey") {
		t.Errorf("got %s, %v", text, err)
	}
}

func TestStartAndReloadLeaveTheConfigAsItIs(t *testing.T) {
	build := func() *gateway.Config {
		cfg := withListener(gateway.Listener{})
		cfg.Upstreams = map[string]gateway.Upstream{"app": {Health: &gateway.Health{}}}
		cfg.Routes = append(cfg.Routes, gateway.Route{Match: gateway.Match{Path: "/a"}, Upstream: "app", Compress: &gateway.Compress{}})
		return cfg
	}
	cfg := build()
	testenv.Must(t, startQuietly(t, cfg).Reload(cfg))
	if !reflect.DeepEqual(cfg, build()) {
		t.Errorf("it became %+v", cfg)
	}
}
