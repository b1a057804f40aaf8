package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/fullbore-go/fullbore/grpcpool"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

const (
	grpcCallersRole   = "grpc-callers"
	narrowGRPCRole    = "narrow-grpc-origin"
	grpcCallersRound  = 250 * time.Millisecond // for each contender
	narrowGRPCLimit   = 10
	narrowGRPCLatency = 5 * time.Millisecond
)

// A crowd is a number of callers, and the fixed sizes that the pool is compared with. The first size is 1.
type crowd struct {
	callers int
	sizes   []int
	// overOne, if set, is the bar against one connection.
	overOne float64
}

var (
	usualSizes   = []int{1, 2, 4, 8}
	usualCrowds  = []crowd{{8, usualSizes, 0}, {100, usualSizes, 0}, {1000, usualSizes, 0}}
	narrowCrowds = []crowd{{8, []int{1, 2}, 0}, {100, []int{1, 10, 16, 32}, 5}, {1000, []int{1, 32, 64, 128}, 5}}
)

// A callersJob is the input of grpcCallersRole, and a callersResult its output.
type callersJob struct {
	Address         string
	Callers, Rounds int
	Sizes           []int
}

type callersResult struct {
	Rates    [][]float64 // calls a second in each round: the pool's, then each fixed size's
	PoolSize int
}

func poolingGRPC(originRole string, crowds []crowd) func(*rig) error {
	return func(r *rig) error {
		free, err := freeAddresses(1)
		if err != nil {
			return err
		}
		if _, err := r.serve(r.cores.support, free[0], r.onBothCores(r.role(originRole, free[0]))...); err != nil {
			return err
		}
		for _, c := range crowds {
			job, _ := json.Marshal(callersJob{free[0], c.callers, r.rounds, c.sizes})
			output, err := r.output(r.onBothCores(r.role(grpcCallersRole, string(job))))
			if err != nil {
				return err
			}
			var result callersResult
			if err := json.Unmarshal([]byte(output), &result); err != nil {
				return fmt.Errorf("%w\n%s", err, output)
			}
			r.noteCrowd(c, result)
		}
		return nil
	}
}

func (r *rig) noteCrowd(c crowd, result callersResult) {
	label, pool := fmt.Sprintf("%d callers: ", c.callers), series{costs: result.Rates[0]}
	rates := fmt.Sprintf("grpcpool (grew to %d) %s", result.PoolSize, figure.Number(median(pool.costs)))
	var fixed []series
	for i, size := range c.sizes {
		fixed = append(fixed, series{strconv.Itoa(size), result.Rates[1+i]})
		rates += fmt.Sprintf("; %d fixed %s", size, figure.Number(median(result.Rates[1+i])))
	}
	r.note(label+"calls a second", rates)
	best := slices.MaxFunc(fixed, func(a, b series) int { return cmp.Compare(median(a.costs), median(b.costs)) })
	r.noteAtLeast(label+"over the best fixed size, "+best.name, pool.over(best), 0.9)
	if c.overOne > 0 {
		r.noteAtLeast(label+"over one connection", pool.over(fixed[0]), c.overOne)
	}
}

// runGRPCCallers gives the contenders turns within one process. Stopping a process would let the
// server's delay pass for free.
func runGRPCCallers(args []string) error {
	var job callersJob
	if err := json.Unmarshal([]byte(args[0]), &job); err != nil {
		return err
	}
	plaintext := grpc.WithTransportCredentials(insecure.NewCredentials())
	pool, err := grpcpool.New(job.Address, plaintext)
	if err != nil {
		return err
	}
	contenders := [][]grpc.ClientConnInterface{{pool}}
	for _, size := range job.Sizes {
		conns := make([]grpc.ClientConnInterface, size)
		for i := range conns {
			conns[i], err = grpc.NewClient(job.Address, plaintext)
			if err != nil {
				return err
			}
		}
		contenders = append(contenders, conns)
	}
	result := callersResult{Rates: make([][]float64, len(contenders))}
	for round := range 1 + job.Rounds {
		rates, err := callForARound(contenders, job.Callers, round)
		if err != nil {
			return err
		}
		for i, rate := range rates {
			if round > 0 {
				result.Rates[i] = append(result.Rates[i], rate)
			}
		}
	}
	result.PoolSize = pool.Stats().Size
	return json.NewEncoder(os.Stdout).Encode(result)
}

// callForARound returns each contender's mean rate. More callers need longer turns, or starting them would dominate.
func callForARound(contenders [][]grpc.ClientConnInterface, callers, round int) ([]float64, error) {
	turns := max(1, int(grpcCallersRound/(turn/2+time.Duration(callers)*300*time.Microsecond)))
	rates := make([]float64, len(contenders))
	for step := range turns * len(contenders) {
		i := (step + round) % len(contenders)
		rate, err := callForATurn(contenders[i], callers, grpcCallersRound/time.Duration(turns))
		if err != nil {
			return nil, err
		}
		rates[i] += rate / float64(turns)
	}
	return rates, nil
}

// callForATurn divides the callers evenly among conns, which costs a call nothing, and returns their rate.
func callForATurn(conns []grpc.ClientConnInterface, callers int, length time.Duration) (rate float64, err error) {
	var calls atomic.Int64
	var running sync.WaitGroup
	failures, began := make([]error, callers), time.Now()
	for i := range callers {
		client := health.NewHealthClient(conns[i%len(conns)])
		running.Go(func() {
			for failures[i] == nil && time.Since(began) < length {
				_, failures[i] = client.Check(context.Background(), &health.HealthCheckRequest{})
				calls.Add(1)
			}
		})
	}
	running.Wait()
	return float64(calls.Load()) / time.Since(began).Seconds(), errors.Join(failures...)
}

func serveNarrowGRPC(args []string) error {
	listener, err := net.Listen("tcp", args[0])
	if err != nil {
		return err
	}
	s := grpc.NewServer(grpc.MaxConcurrentStreams(narrowGRPCLimit))
	health.RegisterHealthServer(s, slowlyHealthy{})
	return s.Serve(listener)
}

type slowlyHealthy struct{ healthy }

func (h slowlyHealthy) Check(ctx context.Context, req *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	time.Sleep(narrowGRPCLatency)
	return h.healthy.Check(ctx, req)
}
