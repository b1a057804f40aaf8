package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/fullbore-go/fullbore/internal/input/textfile"
)

const maxFileSize = 16 << 20

// Load reads a file and checks it. The error has a line for each problem, as file:line:column: what.
// The Config holds what the file says, without defaults.
func Load(path string) (*Config, error) {
	text, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration: %w", err)
	}
	return parse(path, text, os.LookupEnv)
}

func parse(path string, text []byte, lookupEnv func(string) (string, bool)) (*Config, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("cannot find the folder of %s: %w", path, err)
	}
	c := &Config{source: &source{file: path, positions: map[place]position{}}}
	r := &report{source: c.source, unread: map[place]bool{}}
	if root := parseYAML(text, r, "listen, upstreams and routes"); root != nil {
		d := decoder{report: r, dir: dir, lookupEnv: lookupEnv}
		d.decode(root, reflect.ValueOf(c).Elem(), "", field{key: "the file"})
		c.check(r)
	}
	if err := r.err(); err != nil {
		return nil, err
	}
	return c, nil
}

// parseYAML returns the root of the file's one document, or reports why there is none.
func parseYAML(text []byte, r *report, needs string) (root *yaml.Node) {
	if at, found := findNonText(text); found {
		r.addAt(at, "this is not text; save the file as UTF-8, without control characters")
		return nil
	}
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF):
			if root == nil {
				r.addAt(position{1, 1}, "the file is empty; it needs "+needs)
			} else if !takeFormat(root, r) {
				return nil
			}
			return root
		case err != nil:
			r.addAt(describeSyntax(err, text))
			return nil
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil:
			r.addAt(positionOf(&document), "a second document starts here; remove the --- line")
			return nil
		default:
			root = document.Content[0]
		}
	}
}

// findNonText finds what the parser refuses without saying where.
func findNonText(text []byte) (at position, found bool) {
	at = position{1, 1}
	for len(text) > 0 {
		r, width := utf8.DecodeRune(text)
		switch {
		case r == '\n':
			at = position{at.line + 1, 0}
		case r == utf8.RuneError && width == 1, unicode.IsControl(r) && !strings.ContainsRune("\t\r\u0085", r):
			return at, true
		}
		at.column++
		text = text[width:]
	}
	return at, false
}

// describeSyntax adds what to try to the parser's error. It never repeats the line, which may hold a secret.
func describeSyntax(err error, text []byte) (position, string) {
	var syntax *yaml.LoadError
	if !errors.As(err, &syntax) {
		return position{1, 1}, "bad YAML: " + strings.TrimPrefix(err.Error(), "yaml: ")
	}
	at := position{max(1, syntax.Mark.Line), max(1, syntax.Mark.Column)}
	what := "bad YAML: " + syntax.Message
	if start := syntax.ContextMark.Line; start > 0 && start != at.line {
		what += fmt.Sprintf(" (%s from line %d)", syntax.ContextMsg, start)
	}
	line := lineOf(text, at.line)
	indent := line[:len(line)-len(strings.TrimLeftFunc(line, unicode.IsSpace))]
	switch {
	case strings.Contains(indent, "\t"):
		what = "this line is indented with a tab; YAML needs spaces"
	case strings.HasPrefix(line, "```"):
		what = "this line is a Markdown fence; remove it"
	case strings.Contains(line+lineOf(text, at.line-1), "\u00a0"):
		what += "; this line or the one before has a no-break space (U+00A0), where YAML needs a plain one"
	case strings.Contains(syntax.Message, "anchor '."):
		what = `a value that starts with * needs quotes, as in "*.example.com"`
	case strings.Contains(syntax.Message, "unknown anchor"): // its name may be a secret that starts with *
		what = "bad YAML: unknown anchor; define it above with &, or put a value that starts with * in quotes"
	case strings.Contains(line, "${") && strings.Contains(syntax.Message, "','"):
		what += `; inside [ ] or { }, a value with ${NAME} needs quotes`
	case strings.Contains(line, "]:"):
		what += `; an IPv6 address needs quotes, as in "[::1]:8080"`
	case strings.Contains(syntax.Message, "mapping values"), strings.Contains(syntax.ContextMsg, "block"):
		what += "; check the indentation"
	}
	return at, what
}

func lineOf(text []byte, number int) string {
	for line := range bytes.Lines(text) {
		number--
		if number == 0 {
			return string(bytes.TrimRight(line, "\r\n"))
		}
	}
	return ""
}
