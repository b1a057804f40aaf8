package gctrace

import (
	"bytes"
	"slices"
)

const (
	// mostProcesses is how many can write to one log at once and be told apart.
	mostProcesses = 32
	// heldCycles is how long a cycle waits to be counted, since the go command is known only after it has printed.
	heldCycles = 512
)

// A tally tells processes apart by the numbers of their cycles, and sums up those that are not Go's tools.
type tally struct {
	recent []*process // the latest to print is last
	// toolNext says that the latest line was the go command's heading for a tool's output.
	toolNext bool

	held  []heldCycle // a ring, once it is full
	added int

	sum Summary
	// width is how many cycles a point of the timeline takes.
	width int64
}

type process struct {
	Process
	// number and at are those of its latest cycle, counted or not.
	number int64
	at     float64
	tool   bool
	// offset leads from its clock to the timeline's.
	offset float64
}

type heldCycle struct {
	Cycle
	of *process
}

// notice looks for the "# package" that the go command prints above what the compiler or the linker wrote.
func (t *tally) notice(line []byte) {
	name, heading := bytes.CutPrefix(line, []byte("# "))
	if !heading {
		t.toolNext = t.toolNext && bytes.HasPrefix(line, []byte("gc 1 @"))
		return
	}
	name = bytes.TrimSpace(name)
	surely := bytes.ContainsRune(name, '/') || string(name) == "command-line-arguments"
	// A bare word may be a comment between two logs, so it counts only while the go command would be young.
	const young = 5 // seconds
	t.toolNext = len(t.recent) > 0 && !bytes.ContainsAny(name, " :") && (surely || t.recent[len(t.recent)-1].at < young)
}

func (t *tally) add(c *Cycle) {
	if t.toolNext {
		t.recent[len(t.recent)-1].tool = true
	}
	p := t.processOf(c)
	p.number = c.Number
	p.at = c.AtSeconds
	p.tool = p.tool || t.toolNext
	t.toolNext = false
	if len(t.held) < heldCycles {
		t.held = append(t.held, heldCycle{*c, p})
	} else {
		oldest := &t.held[t.added%heldCycles]
		t.count(oldest)
		*oldest = heldCycle{*c, p}
	}
	t.added++
}

// processOf prefers the process whose very next cycle c is. Failing that, lines may have been lost.
func (t *tally) processOf(c *Cycle) *process {
	found := -1
	for i, p := range slices.Backward(t.recent) {
		if p.number >= c.Number || p.at > c.AtSeconds {
			continue
		}
		if p.number+1 == c.Number {
			found = i
			break
		}
		if found < 0 && !p.tool {
			found = i
		}
	}
	var p *process
	if found >= 0 {
		p = t.recent[found]
		t.recent = slices.Delete(t.recent, found, found+1)
	} else if p = new(process); len(t.recent) == mostProcesses {
		t.recent = slices.Delete(t.recent, 0, 1)
	}
	t.recent = append(t.recent, p)
	return p
}

func (t *tally) count(h *heldCycle) {
	c, p, sum := &h.Cycle, h.of, &t.sum
	if p.tool {
		sum.ToolCycles++
		return
	}
	point := Point{CPUPercent: c.CPUPercent, Totals: totalsOf(c)}
	now := 0.0
	if len(sum.Timeline) > 0 {
		now = sum.Timeline[len(sum.Timeline)-1].Seconds
	}
	if p.Cycles > 0 {
		sum.Seconds += c.AtSeconds - p.Last.AtSeconds
		if c.Number == p.Last.Number+1 {
			point.AllocatedMB = max(c.EndMB-p.Last.LiveMB, 0)
		}
	} else if p.First = *c; sum.Cycles > 0 {
		sum.Restarts++
		point.Restart, p.offset = true, now-c.AtSeconds
	}
	point.Seconds = max(now, p.offset+c.AtSeconds)
	p.Last, sum.Last = *c, *c
	p.join(&point.Totals)
	sum.join(&point.Totals)
	if p.Cycles >= sum.Longest.Cycles {
		sum.Longest = p.Process
	}
	t.plot(&point)
}

func totalsOf(c *Cycle) Totals {
	totals := Totals{
		Cycles: 1, MaxPauseMS: c.PauseMS, MaxMarkMS: c.MarkMS, MaxHeapMB: max(c.StartMB, c.EndMB),
		MaxLiveMB: c.LiveMB, MinLiveMB: c.LiveMB, MaxGoalMB: c.GoalMB, PauseMS: c.PauseMS, MarkMS: c.MarkMS,
		PauseCPUMS: c.PauseCPUMS, AssistCPUMS: c.AssistCPUMS, BackgroundCPUMS: c.BackgroundCPUMS, IdleCPUMS: c.IdleCPUMS,
	}
	if c.Forced {
		totals.Forced = 1
	}
	return totals
}

func (t *Totals) join(other *Totals) {
	if t.Cycles == 0 {
		*t = *other
		return
	}
	t.Cycles += other.Cycles
	t.Forced += other.Forced
	t.MaxPauseMS = max(t.MaxPauseMS, other.MaxPauseMS)
	t.MaxMarkMS = max(t.MaxMarkMS, other.MaxMarkMS)
	t.MaxHeapMB = max(t.MaxHeapMB, other.MaxHeapMB)
	t.MaxLiveMB = max(t.MaxLiveMB, other.MaxLiveMB)
	t.MinLiveMB = min(t.MinLiveMB, other.MinLiveMB)
	t.MaxGoalMB = max(t.MaxGoalMB, other.MaxGoalMB)
	t.PauseMS += other.PauseMS
	t.MarkMS += other.MarkMS
	t.PauseCPUMS += other.PauseCPUMS
	t.AssistCPUMS += other.AssistCPUMS
	t.BackgroundCPUMS += other.BackgroundCPUMS
	t.IdleCPUMS += other.IdleCPUMS
	t.AllocatedMB += other.AllocatedMB
}

func (p *Point) absorb(later *Point) {
	p.Seconds = later.Seconds
	p.CPUPercent = later.CPUPercent
	p.Restart = p.Restart || later.Restart
	p.join(&later.Totals)
}

// plot adds a cycle to the timeline, whose points join in pairs whenever it is full.
func (t *tally) plot(point *Point) {
	line := t.sum.Timeline
	if last := len(line) - 1; last >= 0 && line[last].Cycles < t.width {
		line[last].absorb(point)
		return
	}
	if len(line) == maxPoints {
		for i := range maxPoints / 2 {
			line[i] = line[2*i]
			line[i].absorb(&line[2*i+1])
		}
		line = line[:maxPoints/2]
		t.width = line[0].Cycles
	}
	t.sum.Timeline = append(line, *point)
}

func (t *tally) summary() *Summary {
	for i := range t.held {
		t.count(&t.held[(t.added+i)%len(t.held)])
	}
	t.held, t.added = nil, 0
	if t.sum.Cycles == 0 {
		return nil
	}
	sum := t.sum
	return &sum
}
