package tracedigest

import (
	"encoding/binary"
	"slices"

	"golang.org/x/exp/trace"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
)

const (
	maxEntries     = 50_000  // of each table; what comes later is left out
	maxFrames      = 1 << 20 // of all stacks, and of the origins in each table
	maxGenerations = 3       // net/http's read loop is two go statements from the caller
)

type direction uint8

const (
	neither direction = iota
	reading
	writing
)

// A stack is an interned stack, with the properties that events need computed once.
type stack struct {
	frames    callstack.Stack
	entry     string
	direction direction
	inHandler bool
	receives  bool
}

// stackTable interns across generations of a trace, each of which numbers its stacks afresh.
type stackTable struct {
	current map[trace.Stack]*stack
	byPCs   map[string]*stack
	frames  int
	// full says that a stack was left out.
	full bool
}

// intern returns the one copy of a stack. It returns nil for an empty stack, and for a new one once the table is full.
func (t *stackTable) intern(s trace.Stack) *stack {
	if s == trace.NoStack {
		return nil
	}
	if known, ok := t.current[s]; ok {
		return known
	}
	var key []byte
	var frames callstack.Stack
	for frame := range s.Frames() {
		key = binary.AppendUvarint(binary.AppendUvarint(key, frame.PC), frame.Line)
		frames = append(frames, callstack.Frame{Function: frame.Func, File: frame.File, Line: int(frame.Line)})
	}
	known := t.byPCs[string(key)]
	switch {
	case known != nil || len(frames) == 0:
	case len(t.byPCs) >= maxEntries || t.frames >= maxFrames:
		t.full = true
	default:
		t.frames += len(frames)
		known = newStack(slices.Clone(frames))
		t.byPCs[string(key)] = known
	}
	t.current[s] = known
	return known
}

func newStack(frames callstack.Stack) *stack {
	s := &stack{frames: frames, entry: frames.Entry(), inHandler: frames.InHandler(), receives: frames.Has("runtime.chanrecv")}
	if frames.Reads() {
		s.direction = reading
	} else if frames.Writes() {
		s.direction = writing
	}
	return s
}

// An origin is the go statements that led to a goroutine, the nearest first.
type origin [maxGenerations]*stack

func (o origin) child(statement *stack) origin {
	copy(o[1:], o[:])
	o[0] = statement
	return o
}

type placeKey struct {
	stack  *stack
	origin origin
}

func (k placeKey) place() Place {
	p := Place{Stack: k.stack.frames}
	for _, statement := range k.origin {
		if statement != nil {
			p.Origin = slices.Concat(p.Origin, statement.frames)
		}
	}
	return p
}

// A table keeps one total for each place, in the order in which they came.
type table[T any] struct {
	byPlace map[placeKey]*T
	all     []*T
	frames  int
	// full says that a place was left out.
	full bool
}

// at returns the total for a place, and creates it if it is new. It returns nil if there is no stack or the table is full.
func (t *table[T]) at(key placeKey, create func(Place) *T) *T {
	total := t.byPlace[key]
	if total != nil || key.stack == nil {
		return total
	}
	if len(t.all) >= maxEntries || t.frames >= maxFrames {
		t.full = true
		return nil
	}
	if t.byPlace == nil {
		t.byPlace = map[placeKey]*T{}
	}
	place := key.place()
	t.frames += len(place.Origin)
	total = create(place)
	t.byPlace[key] = total
	t.all = append(t.all, total)
	return total
}
