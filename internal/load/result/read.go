package result

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/fullbore-go/fullbore/internal/engine/pattern"
	"github.com/fullbore-go/fullbore/internal/input/textfile"
)

// The most that is read from one file or log. A run takes up to about 250 KiB.
const (
	maxSize = 256 << 20
	maxRuns = 10_000
)

var errTooManyRuns = fmt.Errorf("there are more than the limit of %d runs in one file; keep only those to be reported", maxRuns)

var (
	// What kubectl logs --prefix, or docker compose logs, puts before a line to name its writer.
	writerPrefix = pattern.Lazy(`^(\[[\w./-]+/[\w./-]+\] ?|[\w.-]+ +\| ?)`)
	timePrefix   = pattern.Lazy(`^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d) ?`)
	objectStart  = pattern.Lazy(`\{\s*("|$)`)
	formatKey    = pattern.Lazy(`"format"\s*:\s*\d`)
)

// ReadFile returns the results in a file, as Read does.
func ReadFile(path string) ([]*Sweep, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if state, err := file.Stat(); err == nil && state.Size() > maxSize {
		return nil, tooLarge(path)
	}
	return Read(path, file)
}

// Read returns every result in a saved file or a log, at least one. A single run comes as a sweep of one. Lines that
// are no part of a result are passed over, but a result that is damaged or cut short is an error.
func Read(name string, input io.Reader) ([]*Sweep, error) {
	text := &io.LimitedReader{R: textfile.NewReader(input), N: maxSize + 1}
	// A bufio.Scanner would search a long line from its start after each read, and a sweep is one line.
	lines := bufio.NewReaderSize(text, 64<<10)
	log := logReader{name: name, open: map[string]*object{}}
	ended := false
	for !ended {
		line, err := lines.ReadBytes('\n')
		ended = errors.Is(err, io.EOF)
		switch {
		case text.N == 0:
			return nil, tooLarge(name)
		case err != nil && !ended:
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		log.line++
		if err := log.take(bytes.TrimRight(line, "\r\n")); err != nil {
			return nil, err
		}
	}
	for _, unfinished := range log.open {
		if err := log.abandon(unfinished); err != nil {
			return nil, err
		}
	}
	if len(log.found) == 0 {
		return nil, fmt.Errorf("%s holds no result of a load run; save one with load -o run.json, or print one with --json", name)
	}
	return log.found, nil
}

func tooLarge(name string) error {
	return fmt.Errorf("%s is larger than the limit of %d MiB; keep only the lines with results", name, maxSize>>20)
}

type logReader struct {
	name  string
	line  int
	open  map[string]*object // by writer, because the lines of several pods interleave
	found []*Sweep
	runs  int
}

func (l *logReader) take(line []byte) error {
	writer := writerPrefix().Find(line)
	line = line[len(writer):]
	line = line[len(timePrefix().Find(line)):]
	// Within an indented object no line opens with a brace, and each opens with punctuation.
	if open := l.open[string(writer)]; open != nil && !bytes.HasPrefix(line, []byte("{")) {
		line = bytes.TrimSpace(line)
		if len(line) == 0 || !bytes.ContainsAny(line[:1], `"{}],`) {
			return nil
		}
		line = open.feed(line)
		if open.depth > 0 {
			return nil
		}
		delete(l.open, string(writer))
		if err := l.finish(open); err != nil {
			return err
		}
	}
	return l.begin(string(writer), line)
}

// begin reads the objects that start on a line.
func (l *logReader) begin(writer string, line []byte) error {
	for {
		at := objectStart().FindIndex(line)
		if at == nil {
			return nil
		}
		next := &object{line: l.line}
		line = next.feed(line[at[0]:])
		if next.depth > 0 {
			previous := l.open[writer]
			l.open[writer] = next
			return l.abandon(previous)
		}
		if err := l.finish(next); err != nil {
			return err
		}
	}
}

func (l *logReader) finish(o *object) error {
	sweep, err := decode(o.text)
	if err != nil {
		return fmt.Errorf("%s:%d: %w", l.name, o.line, err)
	}
	if sweep == nil {
		return nil
	}
	l.runs += len(sweep.Runs)
	if l.runs > maxRuns {
		return fmt.Errorf("%s:%d: %w", l.name, o.line, errTooManyRuns)
	}
	source := l.name
	if o.line > 1 {
		source = fmt.Sprintf("%s:%d", l.name, o.line)
	}
	for _, run := range sweep.Runs {
		run.Source = source
	}
	l.found = append(l.found, sweep)
	return nil
}

func (l *logReader) abandon(o *object) error {
	if o == nil || !formatKey().Match(o.text) {
		return nil
	}
	return fmt.Errorf("%s:%d: the result that starts here is cut short; copy the file or the log again "+
		"(kubectl logs -l needs --tail=-1)", l.name, o.line)
}

// object gathers the text of a JSON object by counting braces.
type object struct {
	line  int
	text  []byte
	depth int
}

// feed takes a line, and returns what follows the object if it ends there. A JSON string never spans lines.
func (o *object) feed(line []byte) (rest []byte) {
	quoted := false
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '{':
			o.depth++
		case c == '}':
			o.depth--
			if o.depth > 0 {
				continue
			}
			if o.text == nil {
				o.text = line[:i+1] // a large result on one line is not copied
			} else {
				o.text = append(o.text, line[:i+1]...)
			}
			return line[i+1:]
		}
	}
	o.text = append(append(o.text, line...), '\n')
	return nil
}
