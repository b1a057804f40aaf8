// Package resulttest simulates load runs for tests, from a seed.
package resulttest

import (
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/result"
)

var epoch = time.Date(2026, 3, 14, 9, 30, 0, 0, time.UTC)

// Machine is a server under a closed loop, on a computer whose speed changes. Each spread is a standard deviation of
// the logarithm of latency. Its clock goes on from one run to the next.
type Machine struct {
	Random      *rand.Rand
	Connections int
	Latency     time.Duration
	Jitter      float64       // from request to request
	Wander      float64       // over time
	Memory      time.Duration // for which the wandering is correlated
	Drift       float64       // from run to run, and constant within each
	StallEvery  time.Duration // on average, a pause of 20 times the latency
	FailShare   float64

	clock    time.Duration
	position float64
}

// Run simulates a run in which every latency is multiplied by slowdown.
func (m *Machine) Run(duration time.Duration, slowdown float64) *result.Run {
	collector := result.NewCollector(result.Settings{
		Target: "https://shop.example.com/v1/orders", Protocol: "HTTP/1.1", Method: "GET",
		Connections: m.Connections, Streams: 1, DurationSeconds: duration.Seconds(), TimeoutSeconds: 30,
	})
	recorder := collector.NewRecorder()
	usual := float64(m.Latency) * slowdown * math.Exp(m.Drift*m.Random.NormFloat64())
	var at time.Duration
	for at < duration {
		latency := time.Duration(usual * math.Exp(m.Wander*m.position+m.Jitter*m.Random.NormFloat64()))
		step := latency / time.Duration(m.Connections)
		m.record(recorder, at+step, latency)
		if m.Random.Float64()*float64(m.StallEvery) < float64(step) && m.StallEvery > 0 {
			step += 20 * m.Latency
			for range m.Connections {
				m.record(recorder, at+step, 20*m.Latency+latency)
			}
		}
		at += step
		kept := math.Exp(-float64(step) / float64(max(m.Memory, 1)))
		m.position = kept*m.position + math.Sqrt(1-kept*kept)*m.Random.NormFloat64()
	}
	recorder.Flush()
	start := epoch.Add(m.clock)
	m.clock += at
	return collector.Finish(start, at)
}

var errReset = errors.New("read tcp 10.0.0.8:51324->10.0.0.2:443: connection reset by peer")

func (m *Machine) record(recorder *result.Recorder, at, latency time.Duration) {
	recorder.Transfer(96, 1480)
	switch luck := m.Random.Float64(); {
	case luck >= m.FailShare:
		recorder.Succeed(at, latency, "200")
	case luck > m.FailShare/4:
		recorder.Fail(result.Failure{At: at, Latency: latency, Status: "503"})
	default:
		recorder.Fail(result.Failure{At: at, Cause: "connection_reset", Err: errReset})
	}
}
