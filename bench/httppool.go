package main

import (
	"bytes"
	"fmt"
	"net/http"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/google/pprof/profile"

	"github.com/fullbore-go/fullbore/httppool"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

const (
	httpCallersRole = "http-callers"
	httpCallers     = 200
)

var (
	transportNames = []string{"httppool", "tuned transport", "default transport"}
	callersDone    = regexp.MustCompile(`(\d+) requests`)
	callersWaited  = regexp.MustCompile(`(\d+) ns`)
)

// onBothCores widens a command's pinning: on one core nobody waits at a lock.
func (r *rig) onBothCores(args []string) []string {
	return append([]string{"taskset", "-c", fmt.Sprintf("%d,%d", r.cores.subject, r.cores.support)}, args...)
}

func poolingHTTP(r *rig) error {
	origin, err := r.startHTTPOrigin(false)
	if err != nil {
		return err
	}
	all, err := r.race(r.transports(origin, 2, "cpu"))
	if err != nil {
		return err
	}
	for _, s := range all {
		r.note("CPU for a request, "+s.name, figure.Number(median(s.costs))+" µs")
	}
	r.noteAtLeast("requests for a CPU second, over the tuned transport", all[1].over(all[0]), 1)
	r.noteAtLeast("requests for a CPU second, over the default transport", all[2].over(all[0]), 2)
	return nil
}

// lockWaiting runs each transport alone, since a stopped process goes on waiting.
func lockWaiting(r *rig) error {
	origin, err := r.startHTTPOrigin(false)
	if err != nil {
		return err
	}
	for _, procs := range []int{2, 16} {
		contenders := r.transports(origin, procs, "locks")
		waits := make([][]float64, len(contenders))
		for range r.rounds {
			for i, c := range contenders {
				output, err := r.output(c.driver)
				if err != nil {
					return err
				}
				waits[i] = append(waits[i], float64(number(callersWaited, output))/1e3/float64(number(callersDone, output)))
			}
		}
		for i, c := range contenders {
			r.note(fmt.Sprintf("waiting at net/http's locks for a request, GOMAXPROCS %d, %s", procs, c.name),
				fmt.Sprintf("%.2f µs (%.2f to %.2f)", median(waits[i]), slices.Min(waits[i]), slices.Max(waits[i])))
		}
	}
	return nil
}

// output runs a program to its end.
func (r *rig) output(args []string) (string, error) {
	cmd, err := r.command(r.cores.subject, args)
	if err != nil {
		return "", err
	}
	said, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w\n%s", err, said)
	}
	return string(said), nil
}

func (r *rig) transports(origin string, procs int, mode string) (contenders []contender) {
	const requests = 20_000
	for _, name := range transportNames {
		driver := r.role(httpCallersRole, name, "http://"+origin+smallTarget, strconv.Itoa(requests), strconv.Itoa(procs), mode)
		contenders = append(contenders, contender{
			name: name, driver: r.onBothCores(driver), core: r.cores.subject, done: exactly(requests, callersDone),
		})
	}
	return contenders
}

// runHTTPCallers takes a transport's name, a URL, a number of requests, GOMAXPROCS, and "cpu" or "locks".
func runHTTPCallers(args []string) error {
	requests, _ := strconv.ParseInt(args[2], 10, 64)
	procs, _ := strconv.Atoi(args[3])
	runtime.GOMAXPROCS(procs)
	if args[4] == "locks" {
		runtime.SetMutexProfileFraction(1)
	}
	client := &http.Client{Transport: newTransport(args[0])}
	var begun, succeeded atomic.Int64
	var callers sync.WaitGroup
	for range httpCallers {
		callers.Go(func() {
			for begun.Add(1) <= requests {
				resp, err := client.Get(args[1]) //nolint:bodyclose // DiscardBody closes it
				if err != nil || httppool.DiscardBody(resp) != nil || resp.StatusCode != http.StatusOK {
					return
				}
				succeeded.Add(1)
			}
		})
	}
	callers.Wait()
	waited, err := waitingAtTransportLocks()
	fmt.Printf("%d requests, %d ns at locks\n", succeeded.Load(), waited)
	return err
}

func newTransport(name string) http.RoundTripper {
	t := http.DefaultTransport.(*http.Transport).Clone()
	switch name {
	case "httppool":
		return httppool.New()
	case "tuned transport":
		t.MaxIdleConns, t.MaxIdleConnsPerHost = 1024, 1024
	}
	return t
}

// waitingAtTransportLocks sums the mutex profile's delay at the locks that net/http takes itself.
func waitingAtTransportLocks() (nanoseconds int64, err error) {
	var encoded bytes.Buffer
	if err := pprof.Lookup("mutex").WriteTo(&encoded, 0); err != nil {
		return 0, err
	}
	p, err := profile.Parse(&encoded)
	if err != nil {
		return 0, err
	}
	for _, sample := range p.Sample {
		if strings.HasPrefix(lockUser(sample), "net/http.") {
			nanoseconds += sample.Value[1]
		}
	}
	return nanoseconds, nil
}

// lockUser returns the function that unlocked, directly or by defer.
func lockUser(sample *profile.Sample) string {
	for _, location := range sample.Location {
		for _, line := range location.Line {
			name := strings.TrimPrefix(line.Function.Name, "internal/")
			if !strings.HasPrefix(name, "sync.") && name != "runtime.deferreturn" {
				return name
			}
		}
	}
	return ""
}
