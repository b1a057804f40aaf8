package urllist

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/fullbore-go/fullbore/internal/engine/pattern"
	"github.com/fullbore-go/fullbore/internal/input/headerline"
	"github.com/fullbore-go/fullbore/internal/input/suggest"
	"github.com/fullbore-go/fullbore/internal/input/units"
)

type jsonTask struct {
	URL, Action          string
	ID, Headers, Timeout json.RawMessage
	Node, Nodes          json.RawMessage
	Foreign              bool
}

func (r *lineReader) takeJSON(number int, line string) error {
	e, err := parseTask(line)
	if err == nil {
		err = r.checkOtherKeys(number, line)
	}
	if err == nil && r.fetched && e.Action != "" && e.Action != r.Action {
		err = fmt.Errorf("a fetched file cannot choose the action %.40q; save the file, and give that to --from", e.Action)
	}
	if err != nil {
		r.Sink.Problem(r.place(number), err)
		return nil
	}
	return r.takeURL(number, e)
}

// taskKeys include the "error" that a file of failures has.
var taskKeys = []string{"url", "action", "id", "headers", "timeout", "node", "nodes", "foreign", "error"}

// checkOtherKeys lets an export have keys of its own, but none that may be meant to change what is done.
func (r *lineReader) checkOtherKeys(number int, line string) error {
	const maxReported = 20
	var object map[string]json.RawMessage
	if err := json.Unmarshal([]byte(line), &object); err != nil {
		return err
	}
	maps.DeleteFunc(object, func(key string, _ json.RawMessage) bool { return slices.Contains(taskKeys, strings.ToLower(key)) })
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if err := checkOtherKey(key, object[key]); err != nil {
			return err
		}
		if r.ignoredKeys == nil {
			r.ignoredKeys = map[string]bool{}
		}
		if !r.ignoredKeys[key] && len(r.ignoredKeys) < maxReported {
			r.ignoredKeys[key] = true
			r.Sink.Ignored(r.place(number), key)
		}
	}
	return nil
}

func checkOtherKey(key string, value json.RawMessage) error {
	if !isSet(value) {
		return nil
	}
	name := strings.ToLower(strings.TrimSpace(key))
	word := strings.ToLower(text(value))
	meant := suggest.Nearest(name, []string{"action", "headers", "nodes"})
	valueFits := meant == "action" || value[0] == '[' || value[0] == '{'
	isMisspelled := meant != "" && name[0] == meant[0] && valueFits
	isOtherMethod := name == "method" && word != "get" && word != "head"
	switch {
	case isMisspelled:
		return fmt.Errorf("unknown key %.40q; did you mean %q?", key, meant)
	case isActionWord(name), isActionWord(word), isOtherMethod, nestedPurge().Match(value):
		return fmt.Errorf(`unknown key %.40q; say what to do with "action", which is warm, purge or purge+warm`, key)
	}
	return nil
}

var actionWord = pattern.Lazy(`(?i)^\s*(warm|(soft[ _-]?)?purge(\W*warm)?|ban|invalidate|evict|flush|refresh|expire|delete|remove|clear)\s*$`)

// nestedPurge finds a purge inside a list or an object, as in {"options": {"action": "purge"}}.
var nestedPurge = pattern.Lazy(`(?i)[\[{,:]\s*"(soft[ _-]?)?purge(\W*warm)?"`)

func isActionWord(word string) bool { return actionWord().MatchString(word) }

func parseTask(line string) (_ *Entry, err error) {
	var t jsonTask
	if err := json.Unmarshal([]byte(line), &t); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return nil, fmt.Errorf("%q cannot be a JSON %s", strings.ToLower(wrong.Field), wrong.Value)
		}
		return nil, fmt.Errorf("the line is not one JSON object: %w", err)
	}
	if t.URL == "" {
		return nil, errors.New(`the object has no "url"`)
	}
	if strings.ContainsRune(t.URL, utf8.RuneError) && !utf8.ValidString(line) { // decoding has replaced its bytes
		return nil, errNotUTF8
	}
	e := &Entry{URL: URL(t.URL), Action: strings.ToLower(strings.TrimSpace(t.Action)), ID: text(t.ID), Foreign: t.Foreign}
	e.Headers, err = parseHeaders(t.Headers)
	if err != nil {
		return nil, fmt.Errorf(`"headers": %w`, err)
	}
	for _, value := range []json.RawMessage{t.Nodes, t.Node} {
		nodes, err := parseNodes(value)
		if err != nil {
			return nil, err
		}
		e.Nodes = append(e.Nodes, nodes...)
	}
	if isSet(t.Timeout) {
		var timeout units.Duration
		err := timeout.Set(text(t.Timeout))
		if err != nil || timeout <= 0 {
			return nil, errors.New(`"timeout" must be a time such as "5s", or a number of seconds`)
		}
		e.Timeout = time.Duration(timeout)
	}
	return e, nil
}

// parseHeaders reads a list of "Name: value" lines, or an object.
func parseHeaders(value json.RawMessage) ([]string, error) {
	if !isSet(value) {
		return nil, nil
	}
	var lines []string
	if err := json.Unmarshal(value, &lines); err != nil {
		return headerline.FromJSON(value)
	}
	return lines, nil
}

// parseNodes reads one address, or a list of them.
func parseNodes(value json.RawMessage) ([]string, error) {
	if !isSet(value) {
		return nil, nil
	}
	var node string
	if err := json.Unmarshal(value, &node); err == nil {
		return []string{node}, nil
	}
	var nodes []string
	if err := json.Unmarshal(value, &nodes); err != nil {
		return nil, errors.New(`"nodes" must be a list of addresses, such as ["10.0.0.5"]`)
	}
	return nodes, nil
}

func isSet(value json.RawMessage) bool { return len(value) > 0 && string(value) != "null" }

// text is a JSON string's text, or another value as it was written.
func text(value json.RawMessage) string {
	if !isSet(value) {
		return ""
	}
	var s string
	if err := json.Unmarshal(value, &s); err != nil {
		return string(value)
	}
	return s
}
