package evidence

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/google/pprof/profile"

	"github.com/fullbore-go/fullbore/internal/diagnose/callstack"
)

// A builder makes a profile from frames that have names and no addresses.
type builder struct {
	*profile.Profile
	locations map[callstack.Frame]*profile.Location
}

// newBuilder starts a profile. Its arguments are the name and then the unit of each sample type.
func newBuilder(types ...string) *builder {
	b := &builder{&profile.Profile{Period: 1}, map[callstack.Frame]*profile.Location{}}
	for i := 0; i < len(types); i += 2 {
		b.SampleType = append(b.SampleType, &profile.ValueType{Type: types[i], Unit: types[i+1]})
	}
	b.PeriodType = &profile.ValueType{Type: types[0], Unit: types[1]}
	return b
}

func (b *builder) sample(values ...int64) {
	b.Sample = append(b.Sample, &profile.Sample{Value: values})
}

// frame adds a caller to the latest sample.
func (b *builder) frame(frame callstack.Frame) {
	location := b.locations[frame]
	if location == nil {
		id := uint64(len(b.Location) + 1)
		function := &profile.Function{ID: id, Name: frame.Function, SystemName: frame.Function, Filename: frame.File}
		location = &profile.Location{ID: id, Line: []profile.Line{{Function: function, Line: int64(frame.Line)}}}
		b.Function = append(b.Function, function)
		b.Location = append(b.Location, location)
		b.locations[frame] = location
	}
	sample := b.Sample[len(b.Sample)-1]
	sample.Location = append(sample.Location, location)
}

// A textReader reads the form that ?debug=1 gives. Package profile reads it too, but drops its names and lines,
// which stand in comments.
type textReader struct {
	*builder
	// rate is a heap profile's bytes between samples, or a contention profile's clock ticks in a second.
	rate float64
	// missing counts the goroutines that the first line announced and no record has had.
	missing int64
	stats   statsReader
	budget  *Budget
	// unread counts the lines that were not understood.
	unread int
}

// newTextReader returns nil unless line opens a profile.
func newTextReader(line []byte, budget *Budget) *textReader {
	if total, is := bytes.CutPrefix(line, []byte("goroutine profile: total ")); is {
		count, _ := strconv.ParseInt(string(bytes.TrimSpace(total)), 10, 64)
		return &textReader{builder: newBuilder("goroutine", "count"), missing: count, budget: budget}
	}
	if bytes.HasPrefix(line, []byte("--- mutex:")) || bytes.HasPrefix(line, []byte("--- contention:")) {
		return &textReader{builder: newBuilder("contentions", "count", "delay", "nanoseconds"), rate: 1e9, budget: budget}
	}
	if !bytes.HasPrefix(line, []byte("heap profile: ")) {
		return nil
	}
	_, doubledRate, _ := bytes.Cut(line, []byte("@ heap/"))
	rate, _ := strconv.ParseUint(string(bytes.TrimSpace(doubledRate)), 10, 64)
	b := newBuilder("alloc_objects", "count", "alloc_space", "bytes", "inuse_objects", "count", "inuse_space", "bytes")
	b.PeriodType, b.Period = &profile.ValueType{Type: "space", Unit: "bytes"}, int64(rate/2)
	return &textReader{builder: b, rate: float64(rate / 2), budget: budget}
}

func (r *textReader) line(line []byte) error {
	text := strings.TrimSpace(string(line))
	if ticks, is := strings.CutPrefix(text, "cycles/second="); is {
		if rate, err := strconv.ParseUint(ticks, 10, 64); err == nil && rate > 0 {
			r.rate = float64(rate)
		}
		return nil
	}
	if comment, is := strings.CutPrefix(text, "#"); is {
		return r.comment(comment)
	}
	if counts, _, is := strings.Cut(text, " @"); is {
		return cmp.Or(r.budget.charge(recordBytes), r.record(counts))
	}
	if text != "" && !strings.HasPrefix(text, "sampling period=") {
		r.unread++
	}
	return nil
}

// comment reads "0x4a1b2c main.work+0x2c /src/main.go:12", or a line of MemStats.
func (r *textReader) comment(text string) error {
	fields := strings.Fields(text)
	if len(fields) < 3 || !strings.HasPrefix(fields[0], "0x") || len(r.Sample) == 0 {
		r.stats.line(text)
		return nil
	}
	file, line, ok := parseFileLine(strings.Join(fields[2:], " "))
	if !ok {
		r.unread++
		return nil
	}
	function, _, _ := strings.Cut(fields[1], "+0x")
	frame := callstack.Frame{Function: function, File: file, Line: line}
	size := referenceBytes
	if r.locations[frame] == nil {
		size += 2*recordBytes + 2*len(text)
	}
	r.frame(frame)
	return r.budget.charge(size)
}

func (r *textReader) record(counts string) error {
	var n []int64
	for _, field := range strings.FieldsFunc(counts, func(c rune) bool { return strings.ContainsRune(" :[]", c) }) {
		value, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			return fmt.Errorf("the profile has a record that starts with %.40q", counts)
		}
		n = append(n, value)
	}
	switch {
	case len(n) != len(r.SampleType):
		return fmt.Errorf("the profile has a record that starts with %.40q", counts)
	case len(n) == 1:
		r.missing -= n[0]
		r.sample(n[0])
	case len(n) == 2:
		r.sample(n[1], int64(float64(n[0])*1e9/r.rate))
	default:
		r.sample(append(unsampled(n[2], n[3], r.rate), unsampled(n[0], n[1], r.rate)...)...)
	}
	return nil
}

// unsampled estimates what was allocated: an object is sampled with probability 1-exp(-size/rate).
func unsampled(objects, size int64, rate float64) []int64 {
	if objects <= 0 || size <= 0 || rate <= 1 {
		return []int64{objects, size}
	}
	chance := -math.Expm1(-float64(size) / float64(objects) / rate)
	return []int64{int64(float64(objects) / chance), int64(float64(size) / chance)}
}

func (r *textReader) isComplete() bool {
	return r.missing <= 0 && (kindOf(r.Profile) != heapKind || r.stats.complete)
}
