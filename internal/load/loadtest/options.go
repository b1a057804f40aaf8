// Package loadtest carries out a load test: it checks the options, makes the runs in order, and reports the
// result. It works for any generator.Protocol, which a Subject wraps.
package loadtest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/generator"
	"github.com/fullbore-go/fullbore/internal/load/result"
)

const (
	defaultDuration    = 10 * time.Second
	defaultTryDuration = 3 * time.Second // of --find-max
	defaultTimeout     = 30 * time.Second
	maxDuration        = 90 * 24 * time.Hour

	defaultConnections = 10
	// At a fixed rate, connections only bound how many requests can wait for a response.
	defaultPacedConnections = 64

	maxConnections = 1_000_000
	maxStreams     = 100_000
	maxInFlight    = 10_000_000
	maxRequests    = 1 << 60
	minRate        = 1e-4
	maxRate        = 1e9
)

// A Subject is what a run loads.
type Subject struct {
	Protocol generator.Protocol
	// About describes what is sent. The load is added to it.
	About result.Settings
	// NoStreams is the error for more than one request at a time on a connection, or nil if that works.
	NoStreams error
	// Explain, if set, may say why nothing succeeded in a run.
	Explain func(*result.Run) error
}

// A Load is how hard and how long to send. Zero values take the command's defaults.
type Load struct {
	// Lists of more than one value run a sweep.
	Connections, Streams []int
	Duration             time.Duration
	Requests             uint64
	Rate                 float64
	Ramp, Warmup         time.Duration
	Timeout              time.Duration
	// Dedicated says that the process does nothing but send load.
	Dedicated bool
}

// Options are a Load with its checks and its output.
type Options struct {
	Load
	Checks  []string
	FindMax bool
	Shard   result.Shard
	StartAt time.Time
	Output
}

// plans returns a plan for each step of the sweep.
func (l *Load) plans(subjects ...*Subject) ([]generator.Plan, error) {
	if err := l.validate(); err != nil {
		return nil, err
	}
	base := generator.Plan{
		Duration: l.Duration, Requests: l.Requests, Rate: l.Rate, Ramp: l.Ramp, Warmup: l.Warmup,
		Timeout: cmp.Or(l.Timeout, defaultTimeout), Dedicated: l.Dedicated,
	}
	if l.Duration == 0 && l.Requests == 0 {
		base.Duration = defaultDuration + max(l.Ramp-l.Warmup, 0)
	}
	connections := defaultConnections
	if l.Rate > 0 {
		connections = defaultPacedConnections
	}
	var plans []generator.Plan
	for _, connections := range orDefault(l.Connections, connections) {
		for _, streams := range orDefault(l.Streams, 1) {
			base.Connections = connections
			base.Streams = streams
			if base.Connections > maxInFlight/base.Streams {
				return nil, fmt.Errorf("-c %d with -m %d is more than the limit of %d requests in flight", base.Connections, base.Streams, maxInFlight)
			}
			for _, subject := range subjects {
				if base.Streams > 1 && subject.NoStreams != nil {
					return nil, fmt.Errorf("-m %d: %w", base.Streams, subject.NoStreams)
				}
			}
			plans = append(plans, base)
		}
	}
	return plans, nil
}

func orDefault(list []int, value int) []int {
	if len(list) == 0 {
		return []int{value}
	}
	return list
}

func (l *Load) validate() error {
	outside := func(list []int, limit int) bool {
		return slices.ContainsFunc(list, func(n int) bool { return n < 1 || n > limit })
	}
	times := []time.Duration{l.Duration, l.Ramp, l.Warmup, l.Timeout}
	switch {
	case outside(l.Connections, maxConnections):
		return fmt.Errorf("-c must be from 1 to %d", maxConnections)
	case outside(l.Streams, maxStreams):
		return fmt.Errorf("-m must be from 1 to %d", maxStreams)
	case l.Requests > maxRequests:
		return fmt.Errorf("-n must be at most %d", uint64(maxRequests))
	case l.Rate != 0 && !(l.Rate >= minRate && l.Rate <= maxRate):
		return errors.New("-R must be from 0.0001 to 1000000000 in a second")
	case slices.Min(times) < 0 || slices.Max(times) > maxDuration:
		return errors.New("-d, --ramp, --warmup and --timeout must each be from 0 to 90 days")
	case l.Ramp > 0 && l.Rate == 0:
		return errors.New("--ramp raises a fixed rate from zero, so it needs -R")
	}
	return nil
}

func (o *Options) validate() error {
	shards := o.Shard.Count
	switch {
	case o.Shard != result.Shard{} && (o.Shard.Index < 0 || o.Shard.Index >= shards):
		return fmt.Errorf("--shard %d/%d: the index counts from 0, and must be below the count", o.Shard.Index, shards)
	case o.Requests > 0 && o.Requests < uint64(shards):
		return fmt.Errorf("-n %d is shared by all shards, and leaves some of the %d with nothing", o.Requests, shards)
	case len(o.Connections) > 0 && slices.Min(o.Connections) < shards:
		return fmt.Errorf("-c %d is shared by all shards, and leaves some of the %d with none", slices.Min(o.Connections), shards)
	case !o.FindMax:
		return nil
	case len(o.Checks) == 0:
		return errors.New("--find-max looks for the highest rate that keeps the limits, so it needs one, such as --check 'p99<50ms'")
	case len(o.Connections) > 1 || len(o.Streams) > 1:
		return errors.New("--find-max varies the rate, so -c and -m take one value each")
	case o.Requests > 0:
		return errors.New("--find-max holds each rate for a time; give -d in place of -n")
	case shards > 1:
		return errors.New("--find-max cannot be shared, since each shard would choose its own rates; drop --shard")
	}
	return nil
}
