package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/output/figure"
)

var warmSuccesses = regexp.MustCompile(`"succeeded": ?(\d+)`)

// urlList writes n different URLs, each by a format with one number.
func (r *rig) urlList(format string, n int) (path string, err error) {
	var list bytes.Buffer
	for i := range n {
		fmt.Fprintf(&list, format+"\n", i)
	}
	return r.write("urls", list.Bytes())
}

// warming compares the CPU for a URL with curl's, each with eight in flight.
func warming(r *rig) error {
	const urls = 10_000
	origin, err := r.startHTTPOrigin(false)
	if err != nil {
		return err
	}
	url := "http://" + origin + "/pages/%d"
	ours, err := r.urlList(url, urls)
	if err != nil {
		return err
	}
	theirs, err := r.urlList("url = "+url, urls)
	if err != nil {
		return err
	}
	return r.compare(1,
		contender{name: "fullbore", driver: []string{r.fullbore, "warm", "--json", "--from", ours}, core: r.cores.subject, done: exactly(urls, warmSuccesses)},
		contender{name: "curl", driver: []string{"curl", "-sSf", "--no-progress-meter", "--parallel", "--parallel-max", "8", "-K", theirs}, core: r.cores.subject,
			done: func(output string) (int, error) {
				if len(output) != urls*int(r.reply) {
					return 0, fmt.Errorf("the bodies had %d bytes", len(output))
				}
				return urls, nil
			}})
}

// warmingMemory watches one agent through its metrics, since a process that has ended has none.
func warmingMemory(r *rig) error {
	origin, err := r.startHTTPOrigin(false)
	if err != nil {
		return err
	}
	small, err := r.costOfWarming("http://"+origin+"/pages/%d", 1_000_000)
	if err != nil {
		return err
	}
	large, err := r.costOfWarming("http://"+origin+bulkTarget+"?v=%d", 20_000)
	if err != nil {
		return err
	}
	r.noteUnder("peak resident memory for a million URLs", small.peak, 100<<20, figure.Bytes)
	r.note("allocated for a URL, small objects", figure.Bytes(small.allocated))
	r.noteUnder("allocated for a URL, 1 MiB objects", large.allocated, 2*small.allocated, figure.Bytes)
	r.noteUnder("the collector's share of the CPU, 1 MiB objects", large.gcShare, 0.02, percent)
	return nil
}

type warmCost struct{ allocated, peak, gcShare float64 }

// A line of gctrace has the milliseconds of CPU for the parts of a cycle.
var gcCycle = regexp.MustCompile(`ms clock, ([\d.+/]+) ms cpu`)

func (r *rig) costOfWarming(format string, urls int) (cost warmCost, err error) {
	list, listErr := r.urlList(format, urls)
	free, portErr := freeAddresses(1)
	if err := errors.Join(listErr, portErr); err != nil {
		return cost, err
	}
	cmd, err := r.command(r.cores.subject, []string{r.fullbore, "warm", "--json", "--from", list, "--from", "-", "--admin", free[0]})
	if err != nil {
		return cost, err
	}
	var trace strings.Builder
	cmd.Env, cmd.Stderr = append(os.Environ(), "GODEBUG=gctrace=1"), &trace
	stdin, err := cmd.StdinPipe()
	err = errors.Join(err, cmd.Start())
	if err != nil {
		return cost, err
	}
	done := regexp.MustCompile(`result="(?:succeeded|failed)"} (\S+)`)
	var page string
	for deadline := time.Now().Add(3 * time.Minute); sumOf(done, page) < float64(urls) && time.Now().Before(deadline) && r.ctx.Err() == nil; {
		time.Sleep(2 * time.Second) // seldom, because a scrape allocates too
		page = scrape(free[0])
	}
	cost.allocated = sumOf(regexp.MustCompile(`\ngo_memstats_alloc_bytes_total (\S+)`), page) / float64(urls)
	cost.peak, err = peakResidentBytes(cmd.Process)
	err = errors.Join(err, stdin.Close(), cmd.Wait())
	if err != nil {
		return cost, fmt.Errorf("%w\n%.500s", err, &trace)
	}
	for _, cycle := range gcCycle.FindAllStringSubmatch(trace.String(), -1) {
		cost.gcShare += sumOf(regexp.MustCompile(`([\d.]+)`), cycle[1]) / 1000
	}
	cost.gcShare /= (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	return cost, nil
}

// scrape returns nothing while the port is not open.
func scrape(admin string) string {
	reply, err := http.Get("http://" + admin + "/metrics")
	if err != nil {
		return ""
	}
	defer reply.Body.Close()
	page, _ := io.ReadAll(reply.Body)
	return string(page)
}

// sumOf adds up the pattern's first group over all its matches.
func sumOf(pattern *regexp.Regexp, text string) (sum float64) {
	for _, found := range pattern.FindAllStringSubmatch(text, -1) {
		n, _ := strconv.ParseFloat(found[1], 64)
		sum += n
	}
	return sum
}
