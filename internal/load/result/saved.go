package result

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

// Document is what a command reports: a *Run, a *Sweep or a *Comparison.
type Document interface{ document() }

func (*Run) document()        {}
func (*Sweep) document()      {}
func (*Comparison) document() {}

// WriteJSON writes a result on one line, in one write, so that it stays whole among the other lines of a log.
func WriteJSON(w io.Writer, document Document) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}

// decode reads one JSON object. It returns nothing for an object that is not a result.
func decode(data []byte) (*Sweep, error) {
	var head struct {
		Format                    float64
		Requests, Runs, P99, Rate json.RawMessage
	}
	if !formatKey().Match(data) {
		return nil, nil
	}
	err := json.Unmarshal(data, &head)
	var runs []json.RawMessage
	switch {
	case errors.As(err, new(*json.SyntaxError)):
		return nil, fmt.Errorf("the result is not valid JSON: %w", err)
	case head.Format > Format:
		return nil, fmt.Errorf("the result has format %v, and this fullbore reads format %d; upgrade it", head.Format, Format)
	case head.Format != Format:
		return nil, nil
	case head.P99 != nil:
		return nil, errors.New("this is a comparison; give the runs that load saved")
	case head.Runs != nil:
		if json.Unmarshal(head.Runs, &runs) != nil || len(runs) == 0 {
			return nil, errors.New(`"runs" must be a list of runs`)
		}
	case head.Requests != nil && head.Rate != nil:
		runs = append(runs, data)
	default:
		return nil, nil
	}
	if len(runs) > maxRuns {
		return nil, errTooManyRuns
	}
	sweep := NewSweep()
	for _, saved := range runs {
		run, err := decodeRun(saved)
		if err != nil {
			return nil, err
		}
		sweep.Runs = append(sweep.Runs, run)
	}
	return sweep, nil
}

func decodeRun(data []byte) (*Run, error) {
	if !bytes.HasPrefix(data, []byte("{")) {
		return nil, errors.New(`"runs" must be a list of runs`)
	}
	run := newRun()
	err := json.Unmarshal(data, run)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, fmt.Errorf("%q cannot be a JSON %s", wrong.Field, wrong.Value)
	}
	if err != nil {
		return nil, err
	}
	run.Settings = run.Settings.redacted()
	return run, run.validate()
}

// validate holds a run to what the arithmetic on it relies on.
func (r *Run) validate() error {
	const maxDuration = 366 * 24 * time.Hour
	interval := r.Timeline.IntervalSeconds
	switch {
	case r.Failed > r.Requests || r.Succeeded != r.Requests-r.Failed:
		return fmt.Errorf("%d requests are not %d succeeded and %d failed", r.Requests, r.Succeeded, r.Failed)
	case r.DurationSeconds < 0 || r.DurationSeconds > maxDuration.Seconds() || r.Rate > 0 && r.Duration() == 0:
		return fmt.Errorf(`"duration_seconds" is %v; it must be above 0 and at most a year`, r.DurationSeconds)
	case interval < firstInterval.Seconds() || interval > maxDuration.Seconds()/100:
		return fmt.Errorf(`"interval_seconds" cannot be %v`, interval)
	case r.Histogram.Count() > r.Requests:
		return errors.New("the histogram counts more than the requests")
	case r.Shard != Shard{} && (r.Shard.Index < 0 || r.Shard.Index >= r.Shard.Count):
		return fmt.Errorf("there is no shard %d among %d", r.Shard.Index, r.Shard.Count)
	}
	return r.validateSteps()
}

// UnmarshalJSON counts the intervals before it unpacks them, since each can take far more memory than text.
func (t *Timeline) UnmarshalJSON(data []byte) error {
	var outline struct{ Intervals []struct{} }
	if err := json.Unmarshal(data, &outline); err != nil {
		return err
	}
	if len(outline.Intervals) > maxIntervals {
		return fmt.Errorf("the timeline has more than %d intervals", maxIntervals)
	}
	type plain Timeline
	return json.Unmarshal(data, (*plain)(t))
}
