package evidence

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
)

// maxDumpDepth is well above the 100 frames that the runtime prints of a stack.
const maxDumpDepth = 1024

// A dumpReader finds the stacks of goroutines among the lines of a log.
type dumpReader struct {
	budget *Budget
	// overBudget is the error that ends the reading.
	overBudget error
	dumps      []*Dump
	lines      int
	// unread counts the lines of a dump that were not understood.
	unread, firstUnread int
	// frameIDs numbers the different frames, so that each is held once.
	frameIDs map[callstack.Frame]int
	frames   []callstack.Frame
	// accountedFor says that the next "created by" without a goroutine needs no note: its heading has one, or it
	// is an ancestor's.
	accountedFor bool

	// These belong to the last of dumps.
	groups map[string]int
	ids    map[int64]bool
	// charged has the frames that it has paid for: each becomes a location of its profile.
	charged map[int]bool

	// These belong to the goroutine being read, if open.
	open    bool
	heading heading
	stack   callstack.Stack
	creator callstack.Frame
	// call is the line that waits for its place.
	call string
	// strays counts the lines since the last frame that are no part of one, and firstStray numbers the first.
	strays, firstStray int
}

// ReadDump reads the text of /debug/pprof/goroutine?debug=2. The dump is nil if there is no goroutine in it, and
// comes with an error if some of the text was not understood.
func (b *Budget) ReadDump(text io.Reader) (*Dump, error) {
	reader := dumpReader{budget: b}
	if err := eachLine(text, reader.line); err != nil {
		return nil, err
	}
	if dumps := reader.finish(); len(dumps) > 0 {
		return dumps[0], reader.unreadError()
	}
	return nil, reader.unreadError()
}

func (r *dumpReader) unreadError() error {
	if r.unread == 0 {
		return nil
	}
	return fmt.Errorf("lines of a goroutine dump that were not understood were left out: %d, the first at line %d", r.unread, r.firstUnread)
}

func (r *dumpReader) leaveOut(count, firstLine int) {
	if count > 0 {
		r.unread += count
		r.firstUnread = cmp.Or(r.firstUnread, firstLine)
	}
}

func (r *dumpReader) line(raw []byte) error {
	r.lines++
	if !r.open && !bytes.Contains(raw, []byte("goroutine")) && !bytes.Contains(raw, []byte("created by ")) {
		return nil
	}
	line := strings.TrimLeft(string(raw), "\x00") // a log that was truncated in place opens with a hole
	if strings.HasPrefix(line, `{"log":"`) {
		var docker struct{ Log string }
		if json.Unmarshal([]byte(line), &docker) == nil {
			line = strings.TrimRight(docker.Log, "\r\n")
		}
	}
	h, isHeading := parseHeading(line)
	switch {
	case isHeading:
		r.startGoroutine(h)
	case strings.Contains(line, "[originating from goroutine "):
		r.endGoroutine()
		r.accountedFor = true
	case r.isUnknownHeading(line):
		r.endGoroutine()
		r.leaveOut(1, r.lines)
		r.accountedFor = true
	case r.open:
		r.frame(withoutPrefix(line, r.heading.prefix))
	case strings.Contains(line, "created by ") && strings.Contains(line, " in goroutine "):
		if !r.accountedFor {
			r.leaveOut(1, r.lines)
		}
		r.accountedFor = false
	}
	return r.overBudget
}

// isUnknownHeading leaves alone a log's own talk of goroutines, and its prefix on an empty line.
func (r *dumpReader) isUnknownHeading(line string) bool {
	if strings.Contains(line, "created by ") {
		return false
	}
	endsInColon := strings.HasSuffix(strings.TrimSpace(line), ":")
	if strings.Contains(line, "goroutine") && headingStart.MatchString(line) {
		return r.open && strings.Contains(line, "[") || endsInColon && strings.ContainsAny(line, "[]")
	}
	return endsInColon && headingEnd.MatchString(line) && withoutPrefix(line, r.heading.prefix) != ""
}

func (r *dumpReader) charge(bytes int) {
	r.overBudget = cmp.Or(r.overBudget, r.budget.charge(bytes))
}

func (r *dumpReader) startGoroutine(h heading) {
	r.endGoroutine()
	r.accountedFor = false
	if h.id == 0 { // a thread's own stack, in a crash
		return
	}
	if len(r.dumps) == 0 || r.ids[h.id] {
		r.charge(dumpBytes)
		r.dumps = append(r.dumps, &Dump{})
		r.groups = map[string]int{}
		r.ids = map[int64]bool{}
		r.charged = map[int]bool{}
	}
	r.charge(goroutineBytes)
	r.ids[h.id] = true
	r.open, r.heading = true, h
	r.stack, r.creator = r.stack[:0], callstack.Frame{}
	r.call, r.strays = "", 0
}

// frame reads either line of a frame: the call, then its place.
func (r *dumpReader) frame(text string) {
	const maxStrays = 4
	if text == "" || isRemark(text) {
		return
	}
	file, line, isPlace := place(text)
	isCall := strings.HasSuffix(text, ")") && strings.LastIndexByte(text, '(') > 0 || strings.HasPrefix(text, "created by ")
	switch {
	case isPlace && r.call != "":
		r.addFrame(file, line)
	case isCall && r.call == "":
		r.call = text
	default:
		if isCall { // it is the one before that has no place
			r.call = text
		}
		if r.strays == 0 {
			r.firstStray = r.lines
		}
		r.strays++
	}
	if r.strays > maxStrays || len(r.stack) >= maxDumpDepth {
		r.endGoroutine()
	}
}

func (r *dumpReader) addFrame(file string, line int) {
	r.leaveOut(r.strays, r.firstStray)
	call := r.call
	r.call, r.strays = "", 0
	creator, isCreator := strings.CutPrefix(call, "created by ")
	if !isCreator {
		r.stack = append(r.stack, callstack.Frame{Function: call[:strings.LastIndexByte(call, '(')], File: file, Line: line})
		return
	}
	creator, _, _ = strings.Cut(creator, " in goroutine ")
	r.creator = callstack.Frame{Function: creator, File: file, Line: line}
	r.endGoroutine()
}

func (r *dumpReader) endGoroutine() {
	if !r.open {
		return
	}
	r.open = false
	// The main goroutine has no creator to end it, so what follows its frames is the rest of the log.
	if r.heading.id != 1 || len(r.stack) == 0 {
		r.leaveOut(r.strays, r.firstStray)
	}
	key := binary.AppendUvarint([]byte(r.heading.state+"\x00"), uint64(r.intern(&r.creator)))
	for i := range r.stack {
		key = binary.AppendUvarint(key, uint64(r.intern(&r.stack[i])))
	}
	dump := r.dumps[len(r.dumps)-1]
	index, known := r.groups[string(key)]
	if !known {
		r.charge(2*recordBytes + len(key) + frameBytes*len(r.stack))
		index = len(dump.Groups)
		r.groups[string(key)] = index
		dump.Groups = append(dump.Groups, Group{State: strings.Clone(r.heading.state), Stack: slices.Clone(r.stack), CreatedBy: r.creator})
	}
	group := &dump.Groups[index]
	group.IDs = append(group.IDs, r.heading.id)
	group.LongestWait = max(group.LongestWait, r.heading.waited)
	if r.heading.waited > 0 {
		group.LongWaiters++
	}
	if r.heading.leaked {
		group.Leaked++
	}
}

// intern replaces a frame by the copy that is kept, and returns its number.
func (r *dumpReader) intern(frame *callstack.Frame) int {
	id, known := r.frameIDs[*frame]
	if !known {
		if r.frameIDs == nil {
			r.frameIDs = map[callstack.Frame]int{}
		}
		r.charge(recordBytes + len(frame.Function) + len(frame.File))
		id = len(r.frames)
		r.frames = append(r.frames, callstack.Frame{Function: strings.Clone(frame.Function), File: strings.Clone(frame.File), Line: frame.Line})
		r.frameIDs[r.frames[id]] = id
	}
	if !r.charged[id] {
		r.charged[id] = true
		r.charge(2 * recordBytes)
	}
	*frame = r.frames[id]
	return id
}

func (r *dumpReader) finish() []*Dump {
	// Every goroutine but the main one ends with its creator. A dump of callbacks from C is too rare to matter.
	unfinished := r.open && (r.heading.id != 1 || len(r.stack) == 0) && r.strays <= 1
	if len(r.dumps) > 0 && (unfinished || r.overBudget != nil) {
		r.dumps[len(r.dumps)-1].Truncated = true
		r.open = false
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
