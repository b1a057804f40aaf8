// Package headerline reads headers as people give them to commands: lines of the form "Name: value".
package headerline

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/input/textfile"
)

// Parse reads one line. Its errors never repeat the value, which may be a secret.
func Parse(line string) (message.Field, error) {
	name, value, found := strings.Cut(line, ":")
	f := message.NewField(strings.TrimSpace(name), strings.Trim(value, " \t"))
	switch {
	case !found || !message.IsToken(f.Name):
		return f, errors.New("it is not of the form 'Name: value'")
	case !message.IsValue(f.Value):
		return f, errors.New("its value holds a line break or a control character")
	}
	return f, nil
}

// Expand checks the values of a -H flag, and replaces each @file with its lines.
func Expand(given []string) (headers []string, err error) {
	for i, header := range given {
		path, fromFile := strings.CutPrefix(header, "@")
		if !fromFile {
			if _, err := Parse(header); err != nil {
				return nil, fmt.Errorf("header %d: %w", i+1, err)
			}
			headers = append(headers, header)
			continue
		}
		text, err := textfile.Read(path, message.MaxHeadSize)
		if err != nil {
			return nil, err
		}
		for number, line := range textfile.Lines(text) {
			line = strings.TrimSpace(line)
			if line == "" || line[0] == '#' {
				continue
			}
			if _, err := Parse(line); err != nil {
				return nil, fmt.Errorf("%s:%d: %w", path, number, err)
			}
			headers = append(headers, line)
		}
	}
	return headers, nil
}

// FromJSON reads an object whose values are texts, or lists of them.
func FromJSON(object json.RawMessage) (lines []string, err error) {
	errShape := errors.New(`write it like {"Name": "value"}, or with a list of values`)
	var headers map[string]json.RawMessage
	if err := json.Unmarshal(object, &headers); err != nil {
		return nil, errShape
	}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		values := make([]string, 1)
		err := json.Unmarshal(headers[name], &values[0])
		if err != nil {
			err = json.Unmarshal(headers[name], &values)
		}
		if err != nil {
			return nil, errShape
		}
		for _, value := range values {
			lines = append(lines, name+": "+value)
		}
	}
	return lines, nil
}
