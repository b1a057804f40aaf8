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
	// accountedFor says that the next "created by" outside a goroutine is not to be counted as unread. Either its
	// header was counted already, or it belongs to an ancestor's stack.
	accountedFor bool

	// These belong to the last of dumps.
	groups map[string]int
	ids    map[int64]bool
	// charged has the frames that were charged to the budget for this dump: each becomes a location of its profile.
	charged map[int]bool

	// These belong to the goroutine being read, if open.
	open    bool
	header  header
	stack   callstack.Stack
	creator callstack.Frame
	// call is the function line of a frame whose file line has not come yet.
	call string
	// strayLines counts the lines since the last frame that are no part of one, and firstStray numbers the first.
	strayLines, firstStray int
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

func (r *dumpReader) countUnread(count, firstLine int) {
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
	h, isHeader := parseHeader(line)
	switch {
	case isHeader:
		r.startGoroutine(h)
	case strings.Contains(line, "[originating from goroutine "):
		r.endGoroutine()
		r.accountedFor = true
	case r.isUnknownHeader(line):
		r.endGoroutine()
		r.countUnread(1, r.lines)
		r.accountedFor = true
	case r.open:
		r.frame(withoutPrefix(line, r.header.prefix))
	case strings.Contains(line, "created by ") && strings.Contains(line, " in goroutine "):
		if !r.accountedFor {
			r.countUnread(1, r.lines)
		}
		r.accountedFor = false
	}
	return r.overBudget
}

// isUnknownHeader reports whether a line looks like a goroutine header that parseHeader does not know. An ordinary log
// message about goroutines does not, and nor does a log's prefix on an empty line.
func (r *dumpReader) isUnknownHeader(line string) bool {
	if strings.Contains(line, "created by ") {
		return false
	}
	endsInColon := strings.HasSuffix(strings.TrimSpace(line), ":")
	if strings.Contains(line, "goroutine") && headerStart.MatchString(line) {
		return r.open && strings.Contains(line, "[") || endsInColon && strings.ContainsAny(line, "[]")
	}
	return endsInColon && headerEnd.MatchString(line) && withoutPrefix(line, r.header.prefix) != ""
}

func (r *dumpReader) charge(bytes int) {
	r.overBudget = cmp.Or(r.overBudget, r.budget.charge(bytes))
}

func (r *dumpReader) startGoroutine(h header) {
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
	r.open, r.header = true, h
	r.stack, r.creator = r.stack[:0], callstack.Frame{}
	r.call, r.strayLines = "", 0
}

// frame reads either line of a frame: first the function, then its file and line.
func (r *dumpReader) frame(text string) {
	const maxStrays = 4
	if text == "" || isElidedFrames(text) {
		return
	}
	file, line, isFileLine := parseFileLine(text)
	isCall := strings.HasSuffix(text, ")") && strings.LastIndexByte(text, '(') > 0 || strings.HasPrefix(text, "created by ")
	switch {
	case isFileLine && r.call != "":
		r.addFrame(file, line)
	case isCall && r.call == "":
		r.call = text
	default:
		if isCall { // the previous function line had no file line
			r.call = text
		}
		if r.strayLines == 0 {
			r.firstStray = r.lines
		}
		r.strayLines++
	}
	if r.strayLines > maxStrays || len(r.stack) >= maxDumpDepth {
		r.endGoroutine()
	}
}

func (r *dumpReader) addFrame(file string, line int) {
	r.countUnread(r.strayLines, r.firstStray)
	call := r.call
	r.call, r.strayLines = "", 0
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
	if r.header.id != 1 || len(r.stack) == 0 {
		r.countUnread(r.strayLines, r.firstStray)
	}
	key := binary.AppendUvarint([]byte(r.header.state+"\x00"), uint64(r.intern(&r.creator)))
	for i := range r.stack {
		key = binary.AppendUvarint(key, uint64(r.intern(&r.stack[i])))
	}
	dump := r.dumps[len(r.dumps)-1]
	index, known := r.groups[string(key)]
	if !known {
		r.charge(2*recordBytes + len(key) + frameBytes*len(r.stack))
		index = len(dump.Groups)
		r.groups[string(key)] = index
		dump.Groups = append(dump.Groups, Group{State: strings.Clone(r.header.state), Stack: slices.Clone(r.stack), CreatedBy: r.creator})
	}
	group := &dump.Groups[index]
	group.IDs = append(group.IDs, r.header.id)
	group.LongestWait = max(group.LongestWait, r.header.waited)
	if r.header.waited > 0 {
		group.LongWaiters++
	}
	if r.header.leaked {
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
	unfinished := r.open && (r.header.id != 1 || len(r.stack) == 0) && r.strayLines <= 1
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
