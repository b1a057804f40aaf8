package evidence

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"
)

// A statsReader reads the lines "# Name = value" that end a heap profile's text.
type statsReader struct {
	MemStats
	lengths, ends []string
	whole         bool
}

// ReadMemStats reads the end of /debug/pprof/heap?debug=1.
func ReadMemStats(text io.Reader) (MemStats, error) {
	var reader statsReader
	err := eachLine(text, func(line []byte) error {
		if comment, is := bytes.CutPrefix(line, []byte("# ")); is {
			reader.line(string(comment))
		}
		return nil
	})
	if err == nil && !reader.whole {
		err = errors.New("the heap profile's text does not end with runtime.MemStats")
	}
	return reader.finish(), err
}

func (r *statsReader) line(text string) {
	name, value, _ := strings.Cut(strings.TrimSpace(text), " = ")
	switch name {
	case "PauseNs":
		r.lengths = strings.Fields(strings.Trim(value, "[]"))
	case "PauseEnd":
		r.ends = strings.Fields(strings.Trim(value, "[]"))
	case "GCCPUFraction":
		if share, _ := strconv.ParseFloat(value, 64); share > 0 && share <= 1 {
			r.GCCPUFraction = share
		}
	}
	counters := map[string]*uint64{
		"TotalAlloc": &r.TotalAlloc, "Mallocs": &r.Mallocs, "Frees": &r.Frees, "Sys": &r.Sys, "HeapAlloc": &r.HeapAlloc,
		"HeapInuse": &r.HeapInuse, "HeapObjects": &r.HeapObjects, "Stack": &r.StackInuse, "NextGC": &r.NextGC,
		"MaxRSS": &r.MaxRSS, "NumGC": &r.NumGC, "NumForcedGC": &r.NumForcedGC,
	}
	if counter := counters[name]; counter != nil {
		value, _, _ = strings.Cut(value, " / ")
		*counter, _ = strconv.ParseUint(value, 10, 64)
		r.whole = r.whole || name == "NumGC"
	}
}

// finish unrolls the runtime's ring of pauses.
func (r *statsReader) finish() MemStats {
	size := uint64(len(r.lengths))
	for cycle := r.NumGC - min(r.NumGC, size); cycle < r.NumGC; cycle++ {
		length, _ := strconv.ParseInt(r.lengths[cycle%size], 10, 64)
		pause := Pause{Duration: time.Duration(length)}
		if len(r.ends) == len(r.lengths) {
			end, _ := strconv.ParseInt(r.ends[cycle%size], 10, 64)
			pause.End = time.Unix(0, end).UTC()
		}
		r.Pauses = append(r.Pauses, pause)
	}
	return r.MemStats
}
