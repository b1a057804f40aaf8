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
	pauseDurations, pauseEnds []string
	complete                  bool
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
	if err == nil && !reader.complete {
		err = errors.New("the heap profile's text does not end with runtime.MemStats")
	}
	return reader.finish(), err
}

func (r *statsReader) line(text string) {
	name, value, _ := strings.Cut(strings.TrimSpace(text), " = ")
	switch name {
	case "PauseNs":
		r.pauseDurations = strings.Fields(strings.Trim(value, "[]"))
	case "PauseEnd":
		r.pauseEnds = strings.Fields(strings.Trim(value, "[]"))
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
		r.complete = r.complete || name == "NumGC"
	}
}

// finish returns the statistics, with the runtime's ring buffer of pauses put in order.
func (r *statsReader) finish() MemStats {
	size := uint64(len(r.pauseDurations))
	for cycle := r.NumGC - min(r.NumGC, size); cycle < r.NumGC; cycle++ {
		length, _ := strconv.ParseInt(r.pauseDurations[cycle%size], 10, 64)
		pause := Pause{Duration: time.Duration(length)}
		if len(r.pauseEnds) == len(r.pauseDurations) {
			end, _ := strconv.ParseInt(r.pauseEnds[cycle%size], 10, 64)
			pause.End = time.Unix(0, end).UTC()
		}
		r.Pauses = append(r.Pauses, pause)
	}
	return r.MemStats
}
