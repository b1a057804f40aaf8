package targets

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func named(name string) (string, error) { return "<" + name + ">", nil }

const sample = `url
# a note
http://a.test/1
3 localhost:80/{{random 1 2}}
POST /2 HTTP/1.1 weight=0.5
X-A: b.test
Referer: http://a.test/
X-N:5
@body.json

/off weight=0
{"url": "/3", "headers": {"A": ["1", "2"], "B": "3"}, "body": "aGk=", "weight": 2}
{"method": "PUT", "url": "/4", "header": {}, "body": "aGk="}
{"url": "/5", "body": [1], "method": null}
`

func TestEveryFormat(t *testing.T) {
	want := []Target{
		{Line: 3, URL: "http://a.test/1", Weight: 1000},
		{Line: 4, URL: "localhost:80/{{random 1 2}}", Weight: 3000},
		{Line: 5, Method: "POST", URL: "/2", Weight: 500, Headers: []string{"X-A: b.test", "Referer: http://a.test/", "X-N:5"}, Body: "<body.json>"},
		{Line: 12, URL: "/3", Weight: 2000, Headers: []string{"A: 1", "A: 2", "B: 3"}, Body: "aGk="},
		{Line: 13, Method: "PUT", URL: "/4", Weight: 1000, Body: "hi"},
		{Line: 14, URL: "/5", Weight: 1000, Body: "[1]"},
	}
	for _, ending := range []string{"\n", "\r\n", "\r", " \t\n"} {
		if got, err := parse("t", []byte(strings.ReplaceAll(sample, "\n", ending)), "", named); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("with %q: got %+v, %v", ending, got, err)
		}
	}
}

func TestErrorsNameTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"# only a note\n":                     "has no targets",
		"/a\nGET\n":                           "t:2: cannot read",
		"/a\nhttp://a.test/b c\n":             "t:2: cannot read",
		"GET items\n/a":                       "t:1: cannot read",
		"X-A: b\n/a":                          "t:1: cannot read",
		"[\n{\"url\": \"/a\"}\n]":             "t:1: this is a JSON array",
		`["/a", "/b"]`:                        "t:1: this is a JSON array",
		"/a weight=-1":                        "t:1: weight",
		"/a\n\n{\"url\": \"/b\"":              "t:3: a target must be one JSON object",
		`{"url": "/a", "wieght": 1}`:          `did you mean "weight"`,
		`{"url": 1}`:                          "must be a string",
		`{"url": "/a", "headers": ["A: b"]}`:  `"headers"`,
		`{"url": "/a", "body_base64": "%%%"}`: "base64",
	} {
		if _, err := parse("t", []byte(text), "", named); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestOnlyAJSONBodyLosesItsMark(t *testing.T) {
	path := filepath.Join(t.TempDir(), "body")
	for saved, want := range map[string]string{"\ufeff{}\r\n": "{}\r\n", "\xff\xfe[\x00]\x00": "[]", "\xff\xfe\x01\x02": "\xff\xfe\x01\x02"} {
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadBody(path); got != want || err != nil {
			t.Errorf("%q gave %q, %v", saved, got, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		all, _ := parse("t", []byte(text), "", named)
		for _, target := range all {
			if target.URL == "" || target.Weight == 0 || target.Line < 1 {
				t.Errorf("got %+v", target)
			}
		}
	})
}

func TestBodyThatMayBeBase64IsNeverAGuess(t *testing.T) {
	const encoded, decoded = "eyJpdGVtIjo3fQ==", `{"item":7}`
	for _, c := range []struct {
		keys, body string
		format     Format
		want       string // empty for an error
	}{
		{`"method":"POST"`, encoded, "", ""},
		{`"method":"POST"`, encoded, Vegeta, decoded},
		{`"method":"POST"`, encoded, Fullbore, encoded},
		{`"method":"POST"`, "a=1", "", "a=1"},
		{`"method":"POST"`, "a=1", Vegeta, ""},
		{`"method":"POST","header":null`, encoded, "", decoded},
		{`"method":"POST","header":{}`, "a=1", "", ""},
		{`"method":"POST","header":{}`, encoded, Fullbore, encoded},
		{`"method":"POST","weight":2`, encoded, "", encoded},
	} {
		got, err := parse("t", []byte(`{"url":"/a",`+c.keys+`,"body":"`+c.body+`"}`), c.format, named)
		if c.want == "" && (err == nil || !strings.Contains(err.Error(), "--targets-format")) || c.want != "" && (err != nil || got[0].Body != c.want) {
			t.Errorf("%+v gave %+v, %v", c, got, err)
		}
	}
}
