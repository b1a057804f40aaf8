package gctrace

import (
	"bytes"
	"slices"
)

const (
	// maxProcesses is how many processes can write to one log at once and still be told apart.
	maxProcesses = 32
	// heldCycles is how many cycles are held before they are counted. The go command's own cycles can be recognised
	// only from what it prints after them.
	heldCycles = 512
)

// A aggregator tells processes apart by the numbers of their cycles, and sums up those that are not Go's tools.
type aggregator struct {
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
	// offset converts its clock to the timeline's.
	offset float64
}

type heldCycle struct {
	Cycle
	of *process
}

// detectToolHeading looks for the "# package" that the go command prints above what the compiler or the linker wrote.
func (t *aggregator) detectToolHeading(line []byte) {
	name, heading := bytes.CutPrefix(line, []byte("# "))
	if !heading {
		t.toolNext = t.toolNext && bytes.HasPrefix(line, []byte("gc 1 @"))
		return
	}
	name = bytes.TrimSpace(name)
	isPackagePath := bytes.ContainsRune(name, '/') || string(name) == "command-line-arguments"
	// A bare word may be a comment between two logs, so it counts only in the first seconds of the latest process.
	const startupSeconds = 5 // seconds
	t.toolNext = len(t.recent) > 0 && !bytes.ContainsAny(name, " :") && (isPackagePath || t.recent[len(t.recent)-1].at < startupSeconds)
}

func (t *aggregator) add(c *Cycle) {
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

// processOf returns the process that printed c. It prefers one whose next cycle number is c's, and otherwise assumes
// that lines were lost. If no process fits, c starts a new one.
func (t *aggregator) processOf(c *Cycle) *process {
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
	} else {
		p = new(process)
		if len(t.recent) == maxProcesses {
			t.recent = slices.Delete(t.recent, 0, 1)
		}
	}
	t.recent = append(t.recent, p)
	return p
}

func (t *aggregator) count(h *heldCycle) {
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
	} else {
		p.First = *c
		if sum.Cycles > 0 {
			sum.Restarts++
			point.Restart = true
			p.offset = now - c.AtSeconds
		}
	}
	point.Seconds = max(now, p.offset+c.AtSeconds)
	p.Last, sum.Last = *c, *c
	p.addTotals(&point.Totals)
	sum.addTotals(&point.Totals)
	if p.Cycles >= sum.Longest.Cycles {
		sum.Longest = p.Process
	}
	t.addToTimeline(&point)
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

func (t *Totals) addTotals(other *Totals) {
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

func (p *Point) merge(later *Point) {
	p.Seconds = later.Seconds
	p.CPUPercent = later.CPUPercent
	p.Restart = p.Restart || later.Restart
	p.addTotals(&later.Totals)
}

// addToTimeline adds a cycle to the timeline, whose points join in pairs whenever it is full.
func (t *aggregator) addToTimeline(point *Point) {
	line := t.sum.Timeline
	if last := len(line) - 1; last >= 0 && line[last].Cycles < t.width {
		line[last].merge(point)
		return
	}
	if len(line) == maxPoints {
		for i := range maxPoints / 2 {
			line[i] = line[2*i]
			line[i].merge(&line[2*i+1])
		}
		line = line[:maxPoints/2]
		t.width = line[0].Cycles
	}
	t.sum.Timeline = append(line, *point)
}

func (t *aggregator) summary() *Summary {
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
