package config

import (
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// newValidator checks YAML against a part of the schema, or with "" against the whole.
func newValidator(t *testing.T) func(part, text string) error {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(generateSchema(t)))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("urn:schema", document); err != nil {
		t.Fatal(err)
	}
	return func(part, text string) error {
		var value any
		text = regexp.MustCompile(`([{,] *|\n +)(\d{3}): `).ReplaceAllString(text, `$1"$2": `) // in JSON a status is a key as text
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			t.Fatal(err)
		}
		return compiler.MustCompile("urn:schema#" + part).Validate(value)
	}
}

func TestSchemaAcceptsTheManualsExamples(t *testing.T) {
	validate := newValidator(t)
	pages, _ := filepath.Glob("../../../docs/*.md")
	files := []string{testenv.ReadFile(t, samplePath)}
	for _, page := range pages {
		for _, example := range examplesIn(t, page) {
			if strings.Contains("\n"+example, "\nlisten:") {
				files = append(files, example)
			}
		}
	}
	if len(files) < 10 {
		t.Fatalf("found only %d examples", len(files))
	}
	for _, file := range files {
		if err := validate("", file); err != nil {
			t.Errorf("%s\n%v", file, err)
		}
	}
}

func TestSchemaAndLoaderAgreeOnFiles(t *testing.T) {
	validate := newValidator(t)
	const good = `{listen: ":8080", upstreams: {app: {servers: "http://10.0.0.1", balance: hash}}, routes: [{upstream: app}]}`
	for _, c := range []struct {
		old, new string
		valid    bool
	}{
		{"", "", true},
		{"hash", "hash, timeouts: {connect: '${WAIT}'}, retry: null", true},
		{"upstream: app", "upstream: app, compress: true, rate_limit: 5/10s, match: {methods: GET, headers: {A: 1}}", true},
		{"upstream: app", "respond: 204", true},
		{"listen:", "format: 1, listen:", true},
		{"listen:", "format: 2, listen:", false},
		{"balance", "balanse", false},
		{"hash", "hush", false},
		{"hash", "hash, timeouts: {connect: 5}", false},
		{"hash", "hash, max_requests: -1", false},
		{"hash", "hash, health: null", false},
		{`listen: ":8080", `, "", false},
		{`":8080"`, "{name: web}", false},
		{`"http://10.0.0.1"`, "[{weight: 2}]", false},
		{"upstream: app", "upstream: [app]", false},
		{"upstream: app", "upstream: app, match: /v1", false},
		{"upstream: app", "upstream: app, auth: {jwt: {jwks_url: 'https://id.example.com/keys'}}", false},
	} {
		file := strings.Replace(good, c.old, c.new, 1)
		_, loadErr := parseText(file)
		if err := validate("", file); (err == nil) != c.valid || (loadErr == nil) != c.valid {
			t.Errorf("%s\nthe schema says: %v\nthe loader says: %v", file, err, loadErr)
		}
	}
}

func TestSchemaAndLoaderAgreeOnValues(t *testing.T) {
	validate := newValidator(t)
	texts := strings.Split("true,false,yes,off,maybe,none,0,7,1.5,5s,1h30m,.5ms,5 s,5d,64KiB,1.5MB,64k,2 kb,10.0.0.0/8,10.0.0.1,::1,"+
		"fd00::/8,10.0.0,client_ip,path,route,api_key,header:X-User,cookie:id,body,100/s,5/10s,500/day,100/week,/s", ",")
	for typ := range spellings {
		for _, text := range texts {
			loadErr := yamlfile.SetText(reflect.New(typ).Elem(), text)
			if err := validate("/definitions/"+typ.Name(), text); (err == nil) != (loadErr == nil) {
				t.Errorf("%q as a %s\nthe schema says: %v\nthe loader says: %v", text, typ, err, loadErr)
			}
		}
	}
}
