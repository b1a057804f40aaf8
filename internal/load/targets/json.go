package targets

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/input/headerline"
	"github.com/fullbore-go/fullbore/internal/input/suggest"
)

// A Format says whose JSON a file holds. It is the value of --targets-format. Without one, the keys of
// each line must show it.
type Format string

// The formats.
const (
	Fullbore Format = "fullbore"
	Vegeta   Format = "vegeta"
)

// Set takes a format's name.
func (f *Format) Set(text string) error {
	*f = Format(strings.ToLower(text))
	if *f != Fullbore && *f != Vegeta {
		return fmt.Errorf("write %s or %s", Vegeta, Fullbore)
	}
	return nil
}

func (f Format) String() string { return string(f) }

// Type is for a flag's usage text.
func (*Format) Type() string { return "name" }

var jsonKeys = []string{"url", "method", "headers", "header", "body", "body_base64", "body_file", "weight"}

func (p *parser) jsonLine(line string, number int) error {
	var object map[string]json.RawMessage
	if err := json.Unmarshal([]byte(line), &object); err != nil {
		return fmt.Errorf("a target must be one JSON object on one line: %w", err)
	}
	t := Target{Line: number, Weight: unitWeight}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if !slices.Contains(jsonKeys, key) {
			return fmt.Errorf("unknown key %q%s", key, cmp.Or(suggest.Hint(key, jsonKeys), "; the keys are "+strings.Join(jsonKeys, ", ")))
		}
		if value := object[key]; string(value) != "null" {
			if err := p.set(&t, key, value); err != nil {
				return fmt.Errorf("%q: %w", key, err)
			}
		}
	}
	if t.URL == "" {
		return errors.New(`the target has no "url"; a body belongs in a file, named by a line '@body-file'`)
	}
	if err := p.decodeBody(&t, object); err != nil {
		return err
	}
	p.targets = append(p.targets, t)
	return nil
}

// decodeBody settles whether "body" is text, as in our format, or base64, as in vegeta's.
func (p *parser) decodeBody(t *Target, object map[string]json.RawMessage) error {
	isString := bytes.HasPrefix(object["body"], []byte(`"`))
	if !isString || t.Body == "" || p.format == Fullbore {
		return nil
	}
	decoded, err := base64.StdEncoding.DecodeString(t.Body)
	isVegeta := p.format == Vegeta || object["header"] != nil
	switch {
	case isVegeta && err != nil:
		return errors.New(`"body" is not base64, as vegeta's format has it; give --targets-format fullbore to send it as it is`)
	case isVegeta:
		t.Body = string(decoded)
	case err == nil && fitsVegeta(object):
		return errors.New(`"body" can be read in two ways; give --targets-format vegeta to decode it as base64, ` +
			`or --targets-format fullbore to send it as it is`)
	}
	return nil
}

// fitsVegeta reports whether a target has the keys that vegeta requires, and none that it lacks.
func fitsVegeta(object map[string]json.RawMessage) bool {
	for key := range object {
		if !slices.Contains([]string{"method", "url", "header", "body"}, key) {
			return false
		}
	}
	return object["method"] != nil
}

func (p *parser) set(t *Target, key string, value json.RawMessage) (err error) {
	var text string
	isText := json.Unmarshal(value, &text) == nil
	switch {
	case key == "weight":
		t.Weight, err = parseWeight(cmp.Or(text, string(value)))
	case key == "headers" || key == "header":
		var lines []string
		lines, err = headerline.FromJSON(value)
		t.Headers = append(t.Headers, lines...)
		p.headers += len(lines)
	case strings.HasPrefix(key, "body") && t.Body != "":
		err = errors.New("the target has two bodies")
	case key == "body" && !isText:
		t.Body = string(value)
	case !isText:
		err = errors.New("it must be a string")
	case key == "url":
		t.URL = text
	case key == "method":
		t.Method = text
	case key == "body":
		t.Body = text
	case key == "body_file":
		t.Body, err = p.body(text)
	default:
		var decoded []byte
		decoded, err = base64.StdEncoding.DecodeString(text)
		t.Body = string(decoded)
	}
	return err
}
