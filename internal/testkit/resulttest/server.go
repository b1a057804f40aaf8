package resulttest

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/result"
)

// A Server gives the fate of a request that is sent at a time on the clock that all servers share.
type Server func(at time.Duration) (latency time.Duration, fails bool)

// Paced simulates a run at a fixed rate that begins at start on the servers' clock.
func (s Server) Paced(start, duration time.Duration, rate float64) *result.Run {
	type reply struct {
		at, latency time.Duration
		fails       bool
	}
	replies := make([]reply, int(math.Round(rate*duration.Seconds())))
	for i := range replies {
		sent := time.Duration(float64(i) / rate * float64(time.Second))
		latency, fails := s(start + sent)
		replies[i] = reply{sent + latency, latency, fails}
	}
	slices.SortFunc(replies, func(a, b reply) int { return cmp.Compare(a.at, b.at) })
	collector := result.NewCollector(result.Settings{
		Target: "https://shop.example.com/v1/orders", Protocol: "HTTP/1.1", Method: "GET",
		Connections: 64, Streams: 1, Rate: rate, DurationSeconds: duration.Seconds(), TimeoutSeconds: 30,
	})
	recorder := collector.NewRecorder()
	for _, r := range replies {
		if r.fails {
			recorder.Fail(result.Failure{At: r.at, Latency: r.latency, Status: "500"})
		} else {
			recorder.Succeed(r.at, r.latency, "200")
		}
	}
	recorder.Flush()
	return collector.Finish(epoch.Add(start), duration)
}

// Steady is a server that never fails, and whose latency has a standard deviation of jitter in its logarithm.
func Steady(random *rand.Rand, latency time.Duration, jitter float64) Server {
	return func(time.Duration) (time.Duration, bool) {
		return time.Duration(float64(latency) * math.Exp(jitter*random.NormFloat64())), false
	}
}

// InTurns simulates compare on two URLs, with slices of 120 to 280 ms at a fixed rate.
func InTurns(random *rand.Rand, first, second Server, duration time.Duration, rate float64) *result.Comparison {
	clock := time.Duration(random.Int64N(int64(time.Minute)))
	var runs [2][]*result.Run
	for end := clock + 2*duration; clock < end; {
		slice := time.Duration(12+random.IntN(17)) * 10 * time.Millisecond
		for side, server := range []Server{first, second} {
			runs[side] = append(runs[side], server.Paced(clock, slice, rate))
			clock += slice
		}
	}
	return result.CompareSlices(runs[0], runs[1])
}
