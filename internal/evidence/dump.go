package evidence

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/callstack"
)

// A dumpReader finds the stacks of goroutines among the lines of a log.
type dumpReader struct {
	dumps []*Dump
	// size is how much text they came from.
	size int
	// garbled counts the headings with a NUL in them, whose goroutines are left out.
	lines, garbled, firstGarbled int

	// These belong to the last of dumps.
	groups map[string]int
	ids    map[int64]bool

	// These belong to the goroutine being read, if open.
	open    bool
	id      int64
	waited  time.Duration
	current Group
	// indent is the length of the log's prefix, and call the line that waits for its place.
	indent int
	call   string
	strays int
}

// ReadDump reads the text of /debug/pprof/goroutine?debug=2. It returns nil if there is no goroutine in it.
func ReadDump(text io.Reader) (*Dump, error) {
	var reader dumpReader
	if err := eachLine(text, reader.line); err != nil {
		return nil, err
	}
	if dumps := reader.finish(); len(dumps) > 0 {
		return dumps[0], nil
	}
	return nil, nil
}

func (r *dumpReader) line(line []byte) error {
	r.lines++
	if hole := bytes.LastIndexByte(line, 0); hole >= 0 {
		line = r.afterHole(line, hole)
	}
	at := bytes.Index(line, []byte("goroutine "))
	if at < 0 && !r.open {
		return nil
	}
	if bytes.HasPrefix(line, []byte(`{"log":"`)) {
		var docker struct{ Log string }
		if json.Unmarshal(line, &docker) == nil {
			line = []byte(docker.Log)
			at = bytes.Index(line, []byte("goroutine "))
		}
	}
	switch {
	case at >= 0 && r.heading(string(line[at:])):
		r.indent = at
	case r.open:
		r.frame(strings.TrimSpace(string(line[min(r.indent, len(line)):])))
	default:
		return nil
	}
	if r.size += len(line); r.size > MaxSize {
		return fmt.Errorf("its goroutine dumps are %w", errTooLarge)
	}
	return nil
}

// afterHole returns what can be read of a line with a NUL, as a crash or a truncation in place leaves in a log.
func (r *dumpReader) afterHole(line []byte, hole int) []byte {
	word := []byte("goroutine ")
	switch {
	case bytes.Contains(line[hole:], word):
		return line[hole+1:]
	case bytes.HasSuffix(line, []byte("]:")) || bytes.Contains(line, word) && bytes.Contains(line, []byte(" [")):
		r.endGoroutine()
		r.garbled, r.firstGarbled = r.garbled+1, cmp.Or(r.firstGarbled, r.lines)
		return nil
	}
	return line
}

// heading reads "goroutine 7 [chan receive, 3 minutes]:", which may have more before the bracket.
func (r *dumpReader) heading(text string) bool {
	number, rest, _ := strings.Cut(strings.TrimPrefix(text, "goroutine "), " ")
	_, rest, _ = strings.Cut(rest, "[")
	status, closed := strings.CutSuffix(strings.TrimSpace(rest), "]:")
	id, err := strconv.ParseInt(number, 10, 64)
	if err != nil || !closed {
		return false
	}
	r.endGoroutine()
	if id == 0 { // a thread's own stack, in a crash
		return true
	}
	if len(r.dumps) == 0 || r.ids[id] {
		r.dumps, r.groups, r.ids = append(r.dumps, &Dump{}), map[string]int{}, map[int64]bool{}
	}
	status, _, _ = strings.Cut(status, " labels:{")
	state, remarks, _ := strings.Cut(status, ", ")
	count, _, _ := strings.Cut(remarks, " minutes")
	minutes, _ := strconv.ParseUint(count, 10, 24) // none is zero
	r.open, r.id, r.ids[id], r.waited = true, id, true, time.Duration(minutes)*time.Minute
	r.current, r.call, r.strays = Group{State: strings.TrimSuffix(state, " (scan)"), Stack: r.current.Stack[:0]}, "", 0
	return true
}

// frame reads either line of a frame: the call, then its place.
func (r *dumpReader) frame(text string) {
	const mostStrays = 4 // lines in a row that are no place
	if text == "" {
		return
	}
	file, line, isPlace := place(text)
	if !isPlace || r.call == "" {
		if strings.HasSuffix(text, ")") || strings.HasPrefix(text, "created by ") {
			r.call = text
		}
		if r.strays++; r.strays > mostStrays {
			r.endGoroutine()
		}
		return
	}
	call := r.call
	r.call, r.strays = "", 0
	if creator, is := strings.CutPrefix(call, "created by "); is {
		creator, _, _ = strings.Cut(creator, " in goroutine ")
		r.current.CreatedBy = callstack.Frame{Function: creator, File: file, Line: line}
		r.endGoroutine()
	} else if arguments := strings.LastIndexByte(call, '('); arguments > 0 {
		r.current.Stack = append(r.current.Stack, callstack.Frame{Function: call[:arguments], File: file, Line: line})
	}
}

// place reads "/src/main.go:12 +0x1d".
func place(text string) (file string, line int, ok bool) {
	text, _, _ = strings.Cut(text, " +0x")
	text, _, _ = strings.Cut(text, " fp=0x")
	colon := strings.LastIndexByte(text, ':')
	line, err := strconv.Atoi(text[colon+1:])
	if colon <= 0 || err != nil {
		return "", 0, false
	}
	return text[:colon], line, true
}

func (r *dumpReader) endGoroutine() {
	if !r.open {
		return
	}
	r.open = false
	dump := r.dumps[len(r.dumps)-1]
	key := appendFrames(appendFrames([]byte(r.current.State), r.current.CreatedBy), r.current.Stack...)
	index, known := r.groups[string(key)]
	if !known {
		index, r.groups[string(key)] = len(dump.Groups), len(dump.Groups)
		dump.Groups = append(dump.Groups, Group{State: r.current.State, Stack: slices.Clone(r.current.Stack), CreatedBy: r.current.CreatedBy})
	}
	group := &dump.Groups[index]
	group.IDs, group.LongestWait = append(group.IDs, r.id), max(group.LongestWait, r.waited)
	if r.waited > 0 {
		group.LongWaiters++
	}
}

func appendFrames(key []byte, frames ...callstack.Frame) []byte {
	for _, frame := range frames {
		key = append(append(append(key, 0), frame.Function...), frame.File...)
		key = strconv.AppendInt(key, int64(frame.Line), 10)
	}
	return key
}

func (r *dumpReader) finish() []*Dump {
	// Every goroutine but the main one ends with its creator. A dump of callbacks from C is too rare to matter.
	if r.open && (r.id != 1 || len(r.current.Stack) == 0) && r.strays <= 1 {
		r.dumps[len(r.dumps)-1].Truncated, r.open = true, false
	}
	r.endGoroutine()
	for _, dump := range r.dumps {
		for _, group := range dump.Groups {
			slices.Sort(group.IDs)
		}
		slices.SortStableFunc(dump.Groups, func(a, b Group) int { return cmp.Compare(len(b.IDs), len(a.IDs)) })
	}
	return slices.DeleteFunc(r.dumps, func(d *Dump) bool { return len(d.Groups) == 0 })
}

// profile returns the dump as a goroutine profile.
func (d *Dump) profile() *Profile {
	b := newBuilder("goroutine", "count")
	for _, group := range d.Groups {
		b.sample(int64(len(group.IDs)))
		for _, frame := range group.Stack {
			b.frame(frame)
		}
	}
	return &Profile{Profile: b.Profile, Window: Window{Start: d.At}, Source: d.Source}
}
