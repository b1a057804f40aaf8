package evidence

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/google/pprof/profile"
)

type kind string

const (
	cpuKind       kind = "CPU"
	heapKind      kind = "heap"
	mutexKind     kind = "mutex"
	blockKind     kind = "block"
	goroutineKind kind = "goroutine"
)

// kindOf tells a profile's kind from its sample types. It returns "" for a profile that is none of the five.
func kindOf(p *profile.Profile) kind {
	switch typesOf(p) {
	case "samples cpu":
		return cpuKind
	case "alloc_objects alloc_space inuse_objects inuse_space":
		return heapKind
	case "goroutine":
		return goroutineKind
	case "contentions delay":
		// The two differ only in their stacks: a mutex profile blames the one who unlocks.
		if slices.ContainsFunc(p.Sample, isUnlockSample) {
			return mutexKind
		}
		return blockKind
	}
	return ""
}

func typesOf(p *profile.Profile) string {
	names := make([]string, len(p.SampleType))
	for i, t := range p.SampleType {
		names[i] = t.Type
	}
	return strings.Join(names, " ")
}

func isUnlockSample(s *profile.Sample) bool {
	if len(s.Location) == 0 || len(s.Location[0].Line) == 0 {
		return false
	}
	name := s.Location[0].Line[0].Function.Name
	return strings.HasSuffix(strings.ToLower(name), "unlock") || name == "runtime._LostContendedRuntimeLock"
}

// maxProfileSize is the size limit of one binary profile, once uncompressed. A larger one would not fit a Budget.
const maxProfileSize = 64 << 20

// ReadProfile reads a pprof profile of one of Go's five kinds, compressed or not.
func (b *Budget) ReadProfile(input io.Reader) (*Profile, error) {
	data, err := readAll(input, 0, maxProfileSize)
	if err == nil && bytes.HasPrefix(data, gzipMagic) {
		input, err = gzip.NewReader(bytes.NewReader(data))
		if err == nil {
			data, err = readAll(input, 0, maxProfileSize)
		}
	}
	if err != nil {
		return nil, err
	}
	size := parsedSize(data)
	if err := b.charge(size); err != nil {
		return nil, err
	}
	p, err := parseProfile(data)
	if err != nil {
		b.spent -= int64(size)
		return nil, err
	}
	p.size = size
	return p, nil
}

func parseProfile(data []byte) (*Profile, error) {
	p, err := profile.ParseUncompressed(data)
	if err == nil {
		err = p.CheckValid()
	}
	if err == nil {
		normalizeCPU(p)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("it is cut short or damaged, or is no pprof profile: %w", err)
	case kindOf(p) == "":
		return nil, fmt.Errorf("it is a profile of %.80q, and no CPU, heap, mutex, block or goroutine profile of Go", typesOf(p))
	case len(p.Sample) > 0 && len(p.Function) == 0:
		return nil, errors.New("the profile has no function names; add them with go tool pprof -proto PROGRAM PROFILE")
	}
	read := &Profile{Profile: p, Window: Window{Duration: time.Duration(max(p.DurationNanos, 0))}}
	if p.TimeNanos > 0 {
		read.Window.Start = time.Unix(0, p.TimeNanos).UTC()
	}
	return read, nil
}

// Compact adds up the slices of a long CPU profile, which mostly repeat each other's stacks, to free their memory.
// It waits until the later slices outweigh the first, so that its work grows no faster than the run.
func (b *Budget) Compact(parts []*Profile) []*Profile {
	const minSize = 4 << 20
	size := 0
	for _, part := range parts {
		size += part.size
	}
	if len(parts) < 2 || size < max(minSize, 2*parts[0].size) {
		return parts
	}
	whole, err := merge(parts)
	var data bytes.Buffer
	if err == nil {
		err = whole.WriteUncompressed(&data)
	}
	if err != nil {
		return parts // SetProfiles will say why
	}
	whole.size = parsedSize(data.Bytes())
	b.spent += int64(whole.size - size)
	return []*Profile{whole}
}

// merge adds up profiles of one kind, and their windows. It is nil for none.
func merge(parts []*Profile) (*Profile, error) {
	if len(parts) == 0 {
		return nil, nil
	}
	if len(parts) == 1 {
		return new(*parts[0]), nil
	}
	sum := &Profile{Window: Window{Start: parts[0].Window.Start}}
	var profiles []*profile.Profile
	var sources []string
	for _, part := range parts {
		sum.Window.Duration += part.Window.Duration
		sum.Window.Requests += part.Window.Requests
		profiles = append(profiles, part.Profile)
		sources = append(sources, part.Source)
	}
	sum.Source = strings.Join(slices.Compact(sources), ", ")
	var err error
	sum.Profile, err = profile.Merge(profiles)
	if err != nil {
		return nil, err
	}
	return sum, nil
}

// difference returns what happened from the first to the last of some heap, mutex or block profiles, which count from
// the start of a process. If the two are not of one process, it returns the last with an error. It is nil for none.
func difference(series []*Profile) (*Profile, error) {
	if len(series) == 0 {
		return nil, nil
	}
	first, last := series[0], series[len(series)-1]
	lastOnly := *last
	lastOnly.Cumulative = last.DurationNanos == 0 // one that was taken with ?seconds= is a difference already
	if len(series) == 1 || !lastOnly.Cumulative || first.DurationNanos != 0 {
		return &lastOnly, nil
	}
	change, err := profile.Merge([]*profile.Profile{last.Profile, negated(first.Profile)})
	if err != nil || counterDecreased(change, total(first)) {
		return &lastOnly, errors.New("the first and the last are not of one process, so only the last is used")
	}
	window := Window{Start: first.Window.Start}
	if !first.Window.Start.IsZero() && !last.Window.Start.IsZero() {
		window.Duration = last.Window.Start.Sub(first.Window.Start)
	}
	change.DurationNanos = int64(window.Duration)
	return &Profile{Profile: change, Window: window, Source: last.Source}, nil
}

// negated returns p with its values negated. Unlike Profile.Copy, it shares p's stacks.
func negated(p *profile.Profile) *profile.Profile {
	negative := &profile.Profile{
		SampleType: p.SampleType, PeriodType: p.PeriodType, Period: p.Period, TimeNanos: p.TimeNanos,
		Mapping: p.Mapping, Location: p.Location, Function: p.Function,
	}
	for _, s := range p.Sample {
		copied := *s
		copied.Value = make([]int64, len(s.Value))
		for i, value := range s.Value {
			copied.Value[i] = -value
		}
		negative.Sample = append(negative.Sample, &copied)
	}
	return negative
}

// counterDecreased reports whether a counter went down by more than rounding explains, which cannot happen within one process.
func counterDecreased(change *profile.Profile, before int64) bool {
	var lost int64
	for _, sample := range change.Sample {
		lost -= min(sample.Value[0], 0)
	}
	return lost > before/100
}

func total(p *Profile) (sum int64) {
	for _, sample := range p.Sample {
		sum += sample.Value[0]
	}
	return sum
}

// sortByTime sorts profiles by their time. Text profiles have none, and are sorted by their totals, which only rise. That
// does not hold for goroutine profiles, which keep the order given.
func sortByTime(k kind, series []*Profile) {
	if !slices.ContainsFunc(series, func(p *Profile) bool { return p.Window.Start.IsZero() }) {
		slices.SortStableFunc(series, func(a, b *Profile) int { return a.Window.Start.Compare(b.Window.Start) })
	} else if k != goroutineKind {
		slices.SortStableFunc(series, func(a, b *Profile) int { return cmp.Compare(total(a), total(b)) })
	}
}
