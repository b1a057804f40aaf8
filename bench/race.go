package main

import (
	"bytes"
	"fmt"
	"os/exec"
	"slices"
	"time"
)

const (
	// turn is short enough that a noisy neighbour or a change of clock speed hits all contenders alike.
	turn = 40 * time.Millisecond
	// longestLap bounds the turns of one driver in one round.
	longestLap = 30 * time.Second
)

// A contender is one way to do a scenario's work.
type contender struct {
	name string
	// driver does one round's work and ends. It runs on core.
	driver []string
	core   int
	// server, if set, is the program under test. Otherwise the driver is.
	server *server
	// done reads the driver's output, and returns how many requests it made if each got its whole reply.
	done func(output string) (int, error)
	// elapsed counts the time of the driver's turns in place of CPU time.
	elapsed bool
}

// A series is one contender's cost in each round, in microseconds for a request.
type series struct {
	name  string
	costs []float64
}

// race runs the rounds, after one that warms up pools and caches.
func (r *rig) race(contenders []contender) ([]series, error) {
	all := make([]series, len(contenders))
	for round := range 1 + r.rounds {
		laps, err := r.round(contenders)
		if err != nil {
			return nil, err
		}
		for i, l := range laps {
			cost, err := l.cost()
			if err != nil {
				return nil, fmt.Errorf("with %s: %w\n%s", l.name, err, &l.output)
			}
			all[i].name = l.name
			if round > 0 {
				all[i].costs = append(all[i].costs, cost)
			}
		}
	}
	return all, nil
}

// compare races fullbore, which comes first, against its peers, and notes the outcome.
func (r *rig) compare(bar float64, contenders ...contender) error {
	all, err := r.race(contenders)
	if err == nil {
		r.book.comparisons = append(r.book.comparisons, comparison{r.scenario, all[0], all[1:], bar})
	}
	return err
}

// round lets one driver run at a time, in turns, until all have ended.
func (r *rig) round(contenders []contender) (laps []*lap, err error) {
	for _, c := range contenders {
		l := &lap{contender: c}
		l.cmd, err = r.command(c.core, c.driver)
		if err != nil {
			return nil, err
		}
		defer l.abandon()
		laps = append(laps, l)
	}
	for waiting := slices.Clone(laps); len(waiting) > 0; {
		l := waiting[0]
		if err := l.takeTurn(); err != nil {
			return nil, fmt.Errorf("with %s: %w", l.name, err)
		}
		waiting = waiting[1:]
		if !l.over {
			waiting = append(waiting, l)
		}
	}
	return laps, nil
}

// A lap is one contender's part in a round.
type lap struct {
	contender
	cmd    *exec.Cmd
	output bytes.Buffer
	ended  chan error
	over   bool

	serverCPU time.Duration // at the start
	turns     time.Duration
}

func (l *lap) begin() (err error) {
	if l.server != nil {
		l.serverCPU, err = cpuTime(l.server.process)
		if err != nil {
			return err
		}
	}
	l.cmd.Stdout, l.cmd.Stderr = &l.output, &l.output
	if err := l.cmd.Start(); err != nil {
		return err
	}
	l.ended = make(chan error, 1)
	go func() { l.ended <- l.cmd.Wait() }()
	return nil
}

func (l *lap) takeTurn() error {
	if l.ended != nil {
		resume(l.cmd.Process)
	} else if err := l.begin(); err != nil {
		return err
	}
	began := time.Now()
	select {
	case err := <-l.ended:
		l.over = true
		if err != nil {
			return fmt.Errorf("%w\n%s", err, &l.output)
		}
	case <-time.After(turn):
		suspend(l.cmd.Process)
	}
	l.turns += time.Since(began)
	if l.turns > longestLap {
		return fmt.Errorf("a round took more than %v", longestLap)
	}
	return nil
}

func (l *lap) abandon() {
	if l.ended != nil && !l.over {
		_, _ = l.cmd.Process.Kill(), <-l.ended
	}
}

func (l *lap) cost() (microseconds float64, err error) {
	requests, err := l.done(l.output.String())
	if err != nil {
		return 0, err
	}
	spent := l.cmd.ProcessState.UserTime() + l.cmd.ProcessState.SystemTime()
	switch {
	case l.elapsed:
		spent = l.turns
	case l.server != nil:
		spent, err = cpuTime(l.server.process)
		spent -= l.serverCPU
	}
	return spent.Seconds() * 1e6 / float64(requests), err
}

func median(values []float64) float64 {
	sorted, half := slices.Sorted(slices.Values(values)), len(values)/2
	if len(values)%2 == 1 {
		return sorted[half]
	}
	return (sorted[half-1] + sorted[half]) / 2
}

// over divides s by other round by round, since the costs of one round met the same conditions.
func (s series) over(other series) []float64 {
	ratios := make([]float64, len(s.costs))
	for i, cost := range s.costs {
		ratios[i] = cost / other.costs[i]
	}
	return ratios
}
