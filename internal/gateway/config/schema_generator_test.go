package config

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/input/units"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// A schema is JSON Schema draft 7, which editors know best.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []json.RawMessage  `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Minimum     *int               `json:"minimum,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Others      json.RawMessage    `json:"additionalProperties,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Definitions map[string]*schema `json:"definitions,omitempty"`
}

func typed(names ...string) *schema   { return &schema{Type: names} }
func matching(pattern string) *schema { return &schema{Type: []string{"string"}, Pattern: pattern} }

func anyOf(forms ...*schema) *schema {
	if len(forms) == 1 {
		return forms[0]
	}
	return &schema{AnyOf: forms}
}

// oneOfWords takes each word as text, and also as the number or boolean that YAML makes of it.
func oneOfWords(words ...string) *schema {
	s := new(schema)
	for _, word := range words {
		s.Enum = append(s.Enum, json.RawMessage(`"`+word+`"`))
		if json.Valid([]byte(word)) {
			s.Enum = append(s.Enum, json.RawMessage(word))
		}
	}
	return s
}

const (
	decimalPattern  = `(\d+\.?\d*|\.\d+)`
	durationPattern = `(` + decimalPattern + `(ns|us|µs|ms|s|m|h))+`
)

var wholeNumber = &schema{Type: []string{"integer"}, Minimum: new(0)}

// spellings are the forms of each type that is written as one value, other than text and choices.
var spellings = map[reflect.Type][]*schema{
	reflect.TypeFor[bool]():          {typed("boolean"), oneOfWords("yes", "no", "on", "off"), matching(`^(true|false)$`)},
	reflect.TypeFor[int]():           {wholeNumber, matching(`^\d+$`)},
	reflect.TypeFor[float64]():       {{Type: []string{"number"}, Minimum: new(0)}, matching(`^` + decimalPattern + `$`)},
	reflect.TypeFor[time.Duration](): {matching(`^` + durationPattern + `$`), oneOfWords("0")},
	reflect.TypeFor[units.Size]():    {wholeNumber, matching(`^` + decimalPattern + ` *(([kKmMgGtT][iI]?)?[bB])?$`)},
	reflect.TypeFor[netip.Prefix]():  {matching(`^(\d+(\.\d+){3}|[0-9a-fA-F]*:[0-9a-fA-F:.]+)(/\d+)?$`)},
	reflect.TypeFor[Key]():           {oneOfWords("client_ip", "path", "route", "api_key"), matching(`^(header|cookie|query):.`)},
	reflect.TypeFor[Rate]():          {matching(`^\d+ */ *(s|sec|second|m|min|minute|h|hour|d|day|` + durationPattern + `)$`)},
	reflect.TypeFor[OpenToAll]():     {oneOfWords("none", "true")},
}

// A generator takes shapes from the struct tags, and words from the manual's tables.
type generator struct {
	t           *testing.T
	rows        map[string]manualRow // by a key's whole path
	definitions map[string]*schema
}

type manualRow struct{ byDefault, meaning string }

func generateSchema(t *testing.T) string {
	g := generator{t, manualRows(testenv.ReadFile(t, manualPath)), map[string]*schema{}}
	g.define("variable", matching(`\$\{\w+\}`))
	root := g.object(reflect.TypeFor[Config](), "")
	g.defineChild()
	root.Properties["format"] = &schema{Description: g.rows["format"].describe(), Enum: oneOfWords(strconv.Itoa(yamlfile.Format)).Enum}
	root.Dialect = "http://json-schema.org/draft-07/schema#"
	root.Title = "fullbore configuration"
	root.Definitions = g.definitions
	text, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	// The innermost lists and objects go on one line each.
	innermost, lineBreak := regexp.MustCompile(`[\[{]\n( *("[^\n]*[^\[{\n]|[\w.]+,?)\n)+ *[\]}]`), regexp.MustCompile(`\n *`)
	return innermost.ReplaceAllStringFunc(string(text), func(s string) string { return lineBreak.ReplaceAllString(s, " ") }) + "\n"
}

func manualRows(manual string) map[string]manualRow {
	prefixes := map[string]string{"Top level": "", "Listeners": "listen.", "Upstreams": "upstreams."}
	link := regexp.MustCompile(`\[([^\]]+)\]\([^)]+\)`)
	rows, prefix := map[string]manualRow{}, ""
	for line := range strings.Lines(link.ReplaceAllString(manual, "$1")) {
		if heading, found := strings.CutPrefix(strings.TrimSpace(line), "### "); found {
			prefix, found = prefixes[heading]
			if !found {
				prefix = "routes."
			}
		}
		if cells := strings.Split(line, "|"); len(cells) == 5 {
			for key := range strings.SplitSeq(cells[1], ",") {
				rows[prefix+strings.Trim(key, " `")] = manualRow{strings.TrimSpace(cells[2]), strings.TrimSpace(cells[3])}
			}
		}
	}
	return rows
}

func (g generator) define(name string, s *schema) *schema {
	g.definitions[name] = s
	return &schema{Ref: "#/definitions/" + name}
}

// defineChild is for a route in a group, which may switch off each key that it would inherit.
func (g generator) defineChild() {
	child := &schema{Type: []string{"object"}, Others: json.RawMessage("false"), Properties: map[string]*schema{}}
	for key, property := range g.definitions["routes"].Properties {
		forms := []*schema{{Ref: "#/definitions/routes/properties/" + key}}
		if k, _ := findRouteKey(key); k.rule != never {
			forms = append(forms, g.value(reflect.TypeFor[bool]()))
		}
		child.Properties[key] = &schema{Description: property.Description, AnyOf: forms}
	}
	g.define("child", child)
}

func (g generator) object(t reflect.Type, prefix string) *schema {
	s := &schema{Type: []string{"object"}, Others: json.RawMessage("false"), Properties: map[string]*schema{}}
	for _, f := range yamlfile.FieldsOf(t) {
		inner, row := t.Field(f.Index).Type, g.rows[prefix+f.Key]
		if f.Nested {
			child := &schema{Ref: "#/definitions/child"}
			s.Properties[f.Key] = &schema{Description: row.describe(), AnyOf: []*schema{{Type: []string{"array"}, Items: child}, child}}
			continue
		}
		forms := g.forms(inner, prefix+f.Key)
		if f.Auto {
			forms = append(forms, oneOfWords("auto"))
		}
		if f.Switch {
			forms = append(forms, g.value(reflect.TypeFor[bool]()))
		}
		// The manual calls these required, though a route that splits or answers does without.
		if row.byDefault == "required" && f.Key != "upstream" && f.Key != "upstreams" {
			s.Required = append(s.Required, f.Key)
		} else if inner.Kind() != reflect.Pointer {
			forms = append(forms, g.define("nothing", typed("null")))
		}
		s.Properties[f.Key] = &schema{Description: row.describe(), AnyOf: forms}
	}
	return s
}

func (r manualRow) describe() string {
	if r.byDefault == "" || r.byDefault == "see meaning" || strings.HasPrefix(r.byDefault, "required") {
		return r.meaning
	}
	return r.meaning + " Default: " + r.byDefault + "."
}

// forms are the ways to write a type, as decoder.decode reads it.
func (g generator) forms(t reflect.Type, path string) []*schema {
	switch fields := yamlfile.FieldsOf(t); {
	case t.Kind() == reflect.Pointer:
		return g.forms(t.Elem(), path)
	case len(fields) > 0:
		forms := []*schema{g.define(path, g.object(t, path+"."))}
		for _, f := range fields {
			if f.Short {
				forms = append(forms, g.value(t.Field(f.Index).Type))
			}
		}
		return forms
	case t.Kind() == reflect.Slice:
		item := g.forms(t.Elem(), path)
		return append([]*schema{{Type: []string{"array"}, Items: anyOf(item...)}}, item...)
	case t.Kind() == reflect.Map:
		values, _ := json.Marshal(anyOf(g.forms(t.Elem(), path)...)) // the whole is marshaled again, and checked
		return []*schema{{Type: []string{"object"}, Others: values}}
	case g.rows[path].meaning == "":
		g.t.Errorf("the manual's tables do not describe %s", path)
	}
	return []*schema{g.value(t)}
}

func (g generator) value(t reflect.Type) *schema {
	forms := spellings[t]
	if c, ok := reflect.Zero(t).Interface().(yamlfile.Choice); ok {
		forms = []*schema{oneOfWords(c.Choices()...)}
	}
	switch {
	case forms != nil:
		return g.define(t.Name(), anyOf(append(forms, &schema{Ref: "#/definitions/variable"})...))
	case t.Kind() != reflect.String:
		g.t.Errorf("spellings lacks %s", t)
	}
	return g.define("text", typed("string", "number", "boolean"))
}
