package targets

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/headerline"
	"github.com/fullbore-go/fullbore/internal/suggest"
)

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
	// "header" is vegeta's spelling, and its bodies are base64.
	if decoded, err := base64.StdEncoding.DecodeString(t.Body); err == nil && object["header"] != nil && object["body"] != nil {
		t.Body = string(decoded)
	}
	p.targets = append(p.targets, t)
	return nil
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
