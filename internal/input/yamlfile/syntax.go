package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// parse returns the root of the file's one document, or reports why there is none.
func parse(text []byte, r *Report, needs string) (root *yaml.Node) {
	at, found := findNonText(text)
	if found {
		r.addAt(at, Root, "this is not text; save the file as UTF-8, without control characters")
		return nil
	}
	documents := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := documents.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			if root == nil && needs != "" {
				r.addAt(startOfFile, Root, "the file is empty; it needs "+needs)
			}
			if root != nil && !takeFormat(root, r) {
				return nil
			}
			return root
		case err != nil:
			position, message := describeSyntax(err, text)
			r.addAt(position, Root, message)
			return nil
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil:
			r.addAt(positionOf(&document), Root, "a second document starts here; remove the --- line")
			return nil
		default:
			root = document.Content[0]
		}
	}
}

// findNonText finds what the parser refuses without saying where.
func findNonText(text []byte) (at Position, found bool) {
	at = startOfFile
	for len(text) > 0 {
		r, width := utf8.DecodeRune(text)
		switch {
		case r == '\n':
			at = Position{at.Line + 1, 0}
		case r == utf8.RuneError && width == 1, unicode.IsControl(r) && !strings.ContainsRune("\t\r\u0085", r):
			return at, true
		}
		at.Column++
		text = text[width:]
	}
	return at, false
}

// describeSyntax adds what to try to the parser's error. It never repeats the line, which may hold a secret.
func describeSyntax(err error, text []byte) (Position, string) {
	var syntax *yaml.LoadError
	if !errors.As(err, &syntax) {
		return startOfFile, "bad YAML: " + strings.TrimPrefix(err.Error(), "yaml: ")
	}
	at := Position{max(1, syntax.Mark.Line), max(1, syntax.Mark.Column)}
	what := "bad YAML: " + syntax.Message
	start := syntax.ContextMark.Line
	if start > 0 && start != at.Line {
		what += fmt.Sprintf(" (%s from line %d)", syntax.ContextMsg, start)
	}
	line := lineOf(text, at.Line)
	indent := line[:len(line)-len(strings.TrimLeftFunc(line, unicode.IsSpace))]
	switch {
	case strings.Contains(indent, "\t"):
		what = "this line is indented with a tab; YAML needs spaces"
	case strings.HasPrefix(line, "```"):
		what = "this line is a Markdown fence; remove it"
	case strings.Contains(line+lineOf(text, at.Line-1), "\u00a0"):
		what += "; this line or the one before has a no-break space (U+00A0), where YAML needs a plain one"
	case strings.Contains(syntax.Message, "anchor '."):
		what = `a value that starts with * needs quotes, as in "*.example.com"`
	case strings.Contains(syntax.Message, "unknown anchor"): // its name may be a secret that starts with *
		what = "bad YAML: unknown anchor; define it above with &, or put a value that starts with * in quotes"
	case strings.Contains(line, "${") && strings.Contains(syntax.Message, "','"):
		what += `; inside [ ] or { }, a value with ${NAME} needs quotes`
	case (strings.Contains(line, "/{") || strings.Contains(line, "path_regex")) && strings.Contains(syntax.Message, "','"):
		what += `; inside [ ] or { }, a path with {name} or a regex needs quotes, as in '/users/{id}'`
	case strings.Contains(line, "path_regex") && strings.Contains(syntax.Message, "escape"):
		what += "; write a regex in single quotes, which keep its backslashes"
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
