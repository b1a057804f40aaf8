package result

import (
	"fmt"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/stats"
)

// A scenario can make names out of data, so those after the first maxSteps are counted together.
const (
	maxSteps   = 100
	otherSteps = "(other steps)"
)

// Step is the figures of one named part of a scenario. They mean what they do in a Run.
type Step struct {
	Name      string          `json:"name"`
	Requests  uint64          `json:"requests"`
	Succeeded uint64          `json:"succeeded"`
	Failed    uint64          `json:"failed"`
	Rate      float64         `json:"rate"`
	Goodput   float64         `json:"goodput"`
	Latency   Percentiles     `json:"latency_ms"`
	Histogram stats.Histogram `json:"histogram"`
}

// StepSample is what became of a step once.
type StepSample struct {
	Name    string
	Latency time.Duration
	Failed  bool
	// Unanswered marks a failure whose latency says nothing of the server.
	Unanswered bool
}

// Step counts a step of a scenario.
func (r *Recorder) Step(sample StepSample) {
	step := stepNamed(&r.steps, sample.Name)
	step.Requests++
	if sample.Failed {
		step.Failed++
	}
	if !sample.Unanswered {
		step.Histogram.Record(sample.Latency)
	}
}

// AsRun returns the step's figures in the form that checks and views take. It shares the histogram.
func (s *Step) AsRun() *Run {
	return &Run{
		Requests: s.Requests, Succeeded: s.Succeeded, Failed: s.Failed, Rate: s.Rate, Goodput: s.Goodput,
		Latency: s.Latency, Histogram: s.Histogram,
	}
}

// stepNamed keeps steps in the order of their first appearance.
func stepNamed(steps *[]Step, name string) *Step {
	for i := range *steps {
		if (*steps)[i].Name == name {
			return &(*steps)[i]
		}
	}
	if len(*steps) >= maxSteps && name != otherSteps {
		return stepNamed(steps, otherSteps)
	}
	*steps = append(*steps, Step{Name: name})
	return &(*steps)[len(*steps)-1]
}

func (s *Step) reset() {
	s.Requests = 0
	s.Failed = 0
	s.Histogram.Reset()
}

func (s *Step) derive(duration time.Duration) {
	s.Succeeded = s.Requests - s.Failed
	s.Latency = percentilesOf(&s.Histogram)
	if duration > 0 {
		s.Rate = float64(s.Requests) / duration.Seconds()
		s.Goodput = float64(s.Succeeded) / duration.Seconds()
	}
}

func (r *Run) addSteps(steps []Step) {
	for i := range steps {
		if from := &steps[i]; from.Requests > 0 {
			into := stepNamed(&r.Steps, from.Name)
			into.Requests += from.Requests
			into.Failed += from.Failed
			into.Histogram.Merge(&from.Histogram)
			if into.Name == otherSteps {
				r.warn("steps after the first %d names are counted together as %s; keep ids and other data out of the names", maxSteps, otherSteps)
			}
		}
	}
}

func (r *Run) stepsSoFar(elapsed time.Duration) (steps []Step) {
	for _, step := range r.Steps {
		step.derive(elapsed)
		step.Histogram = stats.Histogram{}
		steps = append(steps, step)
	}
	return steps
}

func (r *Run) validateSteps() error {
	if len(r.Steps) > maxSteps+1 {
		return fmt.Errorf("the run has more than %d steps", maxSteps)
	}
	for i := range r.Steps {
		if s := &r.Steps[i]; s.Failed > s.Requests || s.Succeeded != s.Requests-s.Failed || s.Histogram.Count() > s.Requests {
			return fmt.Errorf("the counts of step %d do not add up", i+1)
		}
	}
	return nil
}
