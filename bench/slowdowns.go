package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/diagnose"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

const slowPrograms = "github.com/fullbore-go/fullbore/bench/slow"

// A slowService is one of the programs in slow/, as it lists itself.
type slowService struct {
	Name   string
	Kind   diagnose.Kind
	Scheme string
	Load   []string
}

// diagnosing runs each program of slow/ with and without its fix.
func diagnosing(r *rig) error {
	program := filepath.Join(r.dir, "slow")
	if said, err := r.inModule(r.ctx, "go", "build", "-o", program, slowPrograms).CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, said)
	}
	var services []slowService
	err := r.decodeOutput(&services, program)
	for _, s := range services {
		if len(r.diagnoseOnly) == 0 || slices.Contains(r.diagnoseOnly, s.Name) {
			err = errors.Join(err, s.run(r, program))
		}
	}
	return err
}

func (s slowService) run(r *rig, program string) error {
	before, url, stop, err := s.diagnose(r, program, false)
	defer stop()
	if err != nil {
		return fmt.Errorf("%s: %w", s.Name, err)
	}
	row := reading{scenario: r.scenario.name, what: s.Name, measured: firstFinding(before)}
	if s.Kind == "" {
		row.bar = "none, or cpu alone"
		row.missed = slices.ContainsFunc(before.Findings, func(f diagnose.Finding) bool { return f.Kind != diagnose.CPU })
		r.book.readings = append(r.book.readings, row)
		return nil
	}
	if url == "" {
		stop() // it would work on beside its fixed twin
	}
	after, fixedURL, stopFixed, err := s.diagnose(r, program, true)
	defer stopFixed()
	if err != nil {
		return fmt.Errorf("%s, fixed: %w", s.Name, err)
	}
	row.measured += "; fixed: " + firstFinding(after)
	row.bar = string(s.Kind) + " at its line, then gone"
	row.missed = len(before.Findings) == 0 || !s.isFault(before.Findings[0]) || slices.ContainsFunc(after.Findings, s.isFault)
	// A leak costs memory, which compare does not see.
	if url != "" && s.Kind != diagnose.GoroutineLeak && s.Kind != diagnose.HeapGrowth {
		var gain struct {
			Rate struct {
				Ratio   float64
				Verdict string
			}
		}
		err = r.decodeOutput(&gain, append([]string{r.fullbore, "compare", url, fixedURL, "--json", "-d", "3s"}, s.Load...)...)
		row.measured += fmt.Sprintf("; rate %s, %s", times(gain.Rate.Ratio), gain.Rate.Verdict)
	}
	r.book.readings = append(r.book.readings, row)
	return err
}

func (s slowService) isFault(f diagnose.Finding) bool {
	return f.Kind == s.Kind && slices.ContainsFunc(f.Source, func(l diagnose.SourceLine) bool {
		return l.Line == f.Line && strings.HasSuffix(l.Text, "// the fault")
	})
}

func firstFinding(d *diagnose.Diagnosis) string {
	if len(d.Findings) == 0 {
		return "none"
	}
	f := d.Findings[0]
	return fmt.Sprintf("%s at %s:%d, %s", f.Kind, filepath.Base(f.File), f.Line, figure.Percent(f.Share))
}

// diagnose leaves the service running, for compare.
func (s slowService) diagnose(r *rig, program string, fixed bool) (d *diagnose.Diagnosis, url string, stop func(), err error) {
	stop = func() {}
	free, err := freeAddresses(2)
	if err != nil {
		return nil, "", stop, err
	}
	ctx, cancel := context.WithCancel(r.ctx)
	cmd := r.inModule(ctx, program, "-listen", free[0], "-pprof", free[1], "-fixed="+strconv.FormatBool(fixed), s.Name)
	if err := cmd.Start(); err != nil {
		return nil, "", cancel, err
	}
	cgroup := ""
	stop = func() {
		cancel()
		_ = cmd.Wait()        // it ends by being killed
		_ = os.Remove(cgroup) // there may be none
	}
	if !(&server{address: free[1]}).awaitPort() {
		return nil, "", stop, errors.New("it did not start")
	}
	args := []string{r.fullbore, "diagnose", "http://" + free[1], "--json", "-d", "3s"}
	if s.Kind == diagnose.CPUThrottled {
		args = append(args, "--pid", strconv.Itoa(cmd.Process.Pid))
		if !fixed {
			cgroup, err = putUnderQuota(cmd.Process.Pid, 20*time.Millisecond)
		}
	}
	if s.Scheme != "" {
		url = s.Scheme + "://" + free[0]
		args = append(append(args, "--load", url), s.Load...)
	}
	if err == nil {
		err = r.decodeOutput(&d, args...)
	}
	return d, url, stop, err
}

// putUnderQuota moves a process to a new cgroup, which may use so much CPU time in every 100 ms.
func putUnderQuota(pid int, quota time.Duration) (cgroup string, err error) {
	root, limit := "/sys/fs/cgroup/cpu", "cpu.cfs_quota_us"
	if _, err := os.Stat(root); err != nil {
		root, limit = "/sys/fs/cgroup", "cpu.max" // version 2
	}
	cgroup, err = os.MkdirTemp(root, "fullbore-bench-")
	if err != nil {
		return "", fmt.Errorf("a cgroup takes root: %w", err)
	}
	return cgroup, errors.Join(
		os.WriteFile(filepath.Join(cgroup, limit), []byte(strconv.FormatInt(quota.Microseconds(), 10)), 0),
		os.WriteFile(filepath.Join(cgroup, "cgroup.procs"), []byte(strconv.Itoa(pid)), 0))
}
