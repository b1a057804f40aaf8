package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/pprof"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fullbore-go/fullbore/internal/output/figure"
)

const diagnosedRole = "diagnosed-server"

// serveDiagnosed is an ordinary service, with a live heap of small objects for its collections to mark.
func serveDiagnosed(args []string) error {
	type item struct {
		ID   int
		Name string
		Tags []string
	}
	items := make([]*item, 200_000)
	for i := range items {
		items[i] = &item{i, fmt.Sprint("item ", i), []string{"new", "sale"}}
	}
	var served atomic.Int64
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) {
		first := int(served.Add(1)) % (len(items) - 50)
		_ = json.NewEncoder(w).Encode(items[first : first+50])
	})
	mux.HandleFunc("/served", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, served.Load()) })
	mux.HandleFunc("/park", func(http.ResponseWriter, *http.Request) {
		for range 10_000 {
			go time.Sleep(time.Hour)
		}
	})
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	return http.ListenAndServe(args[0], mux)
}

func (s *server) get(path string) (string, error) {
	reply, err := http.Get("http://" + s.address + path)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	page, err := io.ReadAll(reply.Body)
	return string(page), err
}

// costDuring returns the CPU seconds that serveDiagnosed spends for each request while something is done.
func (s *server) costDuring(do func() error) (float64, error) {
	var errs []error
	read := func() (seconds, requests float64) {
		page, pageErr := s.get("/served")
		requests, countErr := strconv.ParseFloat(page, 64)
		spent, cpuErr := cpuTime(s.process)
		errs = append(errs, pageErr, countErr, cpuErr)
		return spent.Seconds(), requests
	}
	spentBefore, servedBefore := read()
	errs = append(errs, do())
	spent, served := read()
	if served == servedBefore {
		errs = append(errs, errors.New("no request was served"))
	}
	return (spent - spentBefore) / (served - servedBefore), errors.Join(errs...)
}

// diagnosisOverhead sets each diagnosis against the quiet seconds on either side of it.
func diagnosisOverhead(r *rig) error {
	free, err := freeAddresses(1)
	if err != nil {
		return err
	}
	service, err := r.serve(r.cores.subject, free[0], r.role(diagnosedRole, free[0])...)
	if err != nil {
		return err
	}
	_, err = r.serve(r.cores.support, free[0], r.fullbore, "load", free[0], "-R", "4000", "-d", "1h")
	if err != nil {
		return err
	}
	time.Sleep(time.Second)
	rest := func() error { time.Sleep(2 * time.Second); return r.ctx.Err() }
	trace := func() error { _, err := service.get("/debug/pprof/trace?seconds=1"); return err }
	diagnose := func() error {
		cmd, err := r.command(r.cores.support, []string{r.fullbore, "diagnose", free[0]})
		if err != nil {
			return err
		}
		return cmd.Run()
	}
	var whole, traced []float64
	for range r.rounds {
		var costs [4]float64
		for i, do := range []func() error{rest, diagnose, trace, rest} {
			costs[i], err = service.costDuring(do)
			if err != nil {
				return err
			}
		}
		plain := (costs[0] + costs[3]) / 2
		whole, traced = append(whole, costs[1]/plain), append(traced, costs[2]/plain)
	}
	spread := func(ratios []float64) string {
		return fmt.Sprintf("%s (%.2f to %.2f)", times(median(ratios)), slices.Min(ratios), slices.Max(ratios))
	}
	r.noteUnder("CPU for a request, over a whole diagnosis", median(whole), 1.15, times)
	r.note("the same, with its range", spread(whole))
	r.note("the same, in the second of the trace", spread(traced))
	_, err = service.get("/park")
	if err != nil {
		return err
	}
	began := time.Now()
	_, err = service.get("/debug/pprof/goroutine?debug=2")
	r.note("a dump of 10,000 goroutines", figure.Duration(time.Since(began).Round(time.Millisecond)))
	return err
}

func diagnosingALongLog(r *rig) error {
	for _, size := range []int{16 << 20, 1 << 30} {
		peak, spent, err := r.costOfLog(size)
		if err != nil {
			return err
		}
		r.noteUnder("peak resident memory for "+figure.Bytes(float64(size)), peak, 64<<20, figure.Bytes)
		r.note("read in a second of CPU", figure.Bytes(float64(size)/spent.Seconds()))
	}
	return nil
}

// costOfLog pipes in a log in which every other line is a cycle, and checks that all were counted.
func (r *rig) costOfLog(size int) (peak float64, spent time.Duration, err error) {
	cmd, err := r.command(r.cores.subject, []string{r.fullbore, "diagnose", "--json", "-"})
	if err != nil {
		return 0, 0, err
	}
	var output strings.Builder
	cmd.Stdout = &output
	stdin, err := cmd.StdinPipe()
	err = errors.Join(err, cmd.Start())
	if err != nil {
		return 0, 0, err
	}
	const pair = "gc %d @%[1]d.204s 9%%: 0.21+840+0.35 ms clock, 0.84+310/795/0+1.4 ms cpu, 380->455->240 MB, 470 MB goal, 0 MB stacks, 0 MB globals, 4 P\n" +
		"2030/01/02 15:04:05 order %[1]d is paid\n"
	log, cycles := bufio.NewWriterSize(stdin, 64<<10), 0
	for written := 0; written < size && err == nil; {
		var n int
		cycles++
		n, err = fmt.Fprintf(log, pair, cycles)
		written += n
	}
	flushErr := log.Flush()
	peak, err = peakResidentBytes(cmd.Process)
	err = errors.Join(flushErr, err, stdin.Close(), cmd.Wait())
	if err != nil {
		return 0, 0, err
	}
	if !strings.Contains(output.String(), fmt.Sprintf(`"cycles":%d,`, cycles)) {
		return 0, 0, fmt.Errorf("of %d cycles, it said %.300s", cycles, &output)
	}
	return peak, cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), nil
}
