// Package targets reads a file of requests: a list of URLs, vegeta's http format, or JSON Lines.
package targets

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/pattern"
	"github.com/fullbore-go/fullbore/internal/input/textfile"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

const (
	maxFileSize = 256 << 20
	maxTargets  = 1_000_000
	// maxHeaders bounds those of all targets, since each costs memory however short it is.
	maxHeaders = 5_000_000
	// maxBodySize bounds a body that is read from a file.
	maxBodySize = 1 << 30

	// unitWeight is the Weight of a target that states none. Weights are kept in thousandths.
	unitWeight = 1000
	maxWeight  = 1e9
)

// A Target is one request, as it was written.
type Target struct {
	Line int
	// Method is empty if none was given. URL may be only a path.
	Method, URL string
	Headers     []string
	Body        string
	Weight      uint64
}

// Read reads the targets in a file, and leaves out those of weight 0.
func Read(path string, format Format) ([]Target, error) {
	text, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	return parse(path, text, format, func(name string) (string, error) { return readBeside(path, name) })
}

// ReadBody reads a body byte for byte, except that JSON loses a byte order mark, which no server takes.
func ReadBody(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	tooLarge := fmt.Errorf("%s is larger than the limit of %d bytes", path, maxBodySize)
	if info.Size() > maxBodySize {
		return "", tooLarge
	}
	var body strings.Builder
	body.Grow(int(info.Size()))
	if _, err := io.Copy(&body, &textfile.Limited{From: file, Left: maxBodySize, Err: tooLarge}); err != nil {
		return "", err
	}
	raw := body.String()
	if strings.HasPrefix(raw, "\xef\xbb\xbf") || strings.HasPrefix(raw, "\xff\xfe") || strings.HasPrefix(raw, "\xfe\xff") {
		text, err := io.ReadAll(textfile.NewReader(strings.NewReader(raw)))
		if start := bytes.TrimSpace(text); err == nil && len(start) > 0 && (start[0] == '{' || start[0] == '[') {
			return string(text), nil
		}
	}
	return raw, nil
}

// readBeside looks next to the file of targets, and then in the working directory as vegeta does.
func readBeside(targets, name string) (string, error) {
	if !filepath.IsAbs(name) {
		if body, err := ReadBody(filepath.Join(filepath.Dir(targets), name)); !errors.Is(err, os.ErrNotExist) {
			return body, err
		}
	}
	return ReadBody(name)
}

type parser struct {
	format   Format
	targets  []Target
	readBody func(name string) (string, error)
	bodies   map[string]string
	headers  int
	// titled says that a first line that is no request was passed over.
	titled bool
}

func parse(path string, text []byte, format Format, readBody func(string) (string, error)) ([]Target, error) {
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, fmt.Errorf("%s is not text; save it as UTF-8", path)
	}
	p := parser{format: format, readBody: readBody, bodies: map[string]string{}}
	for number, line := range textfile.Lines(text) {
		err := p.line(strings.TrimSpace(line), number)
		if len(p.targets) > maxTargets {
			err = fmt.Errorf("the file has more than the limit of %d targets", maxTargets)
		}
		if p.headers > maxHeaders {
			err = fmt.Errorf("the file has more than the limit of %d headers", maxHeaders)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, number, err)
		}
	}
	kept := slices.DeleteFunc(p.targets, func(t Target) bool { return t.Weight == 0 })
	if len(kept) == 0 {
		return nil, fmt.Errorf("%s has no targets; write one URL on each line", path)
	}
	return kept, nil
}

var (
	// requestLine is [weight] [method] URL [version] [weight=N]. A URL has a scheme, is a path, or starts with a host that shows itself as one.
	requestLine = pattern.Lazy(`^(?:(-?[\d.]+)\s+)?(?:([A-Za-z-]+)\s+)?` +
		`((?:[A-Za-z][A-Za-z0-9]*://|/|(?:localhost|[\w-]+(?:\.[\w-]+)+|\[[\w:.]+\])(?:[/?]|:\d|$)|[\w-]+:\d+/)(?:\{\{[^{}]*\}\}|\S)*)` +
		`(?:\s+HTTP/[\d.]+)?(?:\s+weight=(\S+))?$`)
	// notTitle is a line that is more likely a request with a mistake in it.
	notTitle   = pattern.Lazy(`[/:@\[]|^(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)\b|weight=|^\S+\?\S`)
	headerLine = pattern.Lazy(`^[\w!#$%&'*+.^|~-]+\s*:(?:$|[^/]|/[^/]|/$)`)
)

func (p *parser) line(line string, number int) error {
	if line == "" || line[0] == '#' {
		return nil
	}
	if line[0] == '{' {
		return p.jsonLine(line, number)
	}
	if match := requestLine().FindStringSubmatch(line); match != nil {
		weight, err := parseWeight(cmp.Or(match[1], match[4], "1"))
		p.targets = append(p.targets, Target{Line: number, Method: match[2], URL: match[3], Weight: weight})
		return err
	}
	if len(p.targets) == 0 && !p.titled && !notTitle().MatchString(line) {
		p.titled = true
		return nil
	}
	var err error
	last := len(p.targets) - 1
	switch {
	case last >= 0 && line[0] == '@':
		p.targets[last].Body, err = p.body(strings.TrimSpace(line[1:]))
	case last >= 0 && headerLine().MatchString(line):
		p.targets[last].Headers = append(p.targets[last].Headers, line)
		p.headers++
	case line == "[" || line[0] == '[' && strings.IndexAny(strings.TrimSpace(line[1:]), `{"`) == 0:
		err = errors.New("this is a JSON array; put each item on a line of its own, as jq -rc '.[]' does")
	default:
		err = fmt.Errorf("cannot read %q; write '[METHOD] URL [weight=N]', and below it any 'Name: value' and '@body-file' lines",
			printable.Clip(result.RedactURL(line), 60))
	}
	return err
}

func (p *parser) body(name string) (body string, err error) {
	body, known := p.bodies[name]
	if !known {
		body, err = p.readBody(name)
		p.bodies[name] = body
	}
	return body, err
}

func parseWeight(text string) (uint64, error) {
	weight, err := strconv.ParseFloat(text, 64)
	if err != nil || !(weight == 0 || weight >= 1.0/unitWeight && weight <= maxWeight) {
		return 0, fmt.Errorf("weight %q is neither 0 nor a number from 0.001 to 1000000000", printable.Clip(text, 40))
	}
	return uint64(math.Round(weight * unitWeight)), nil
}
