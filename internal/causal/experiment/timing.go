package experiment

import (
	"fmt"
	"time"

	"github.com/fullbore-go/fullbore/internal/causal/overlay"
	"github.com/fullbore-go/fullbore/internal/load/stats"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

const (
	// A slot is the measured part of one experiment. Short slots cancel drift best, but each must hold
	// enough samples and units of progress.
	defaultSlot, slotFloor = 40 * time.Millisecond, 15 * time.Millisecond
	defaultUnits, minUnits = 12, 3
	slotsInRound           = 3
	// minRounds is the rounds that an interval needs, and two to spare.
	minRounds = stats.FewestPairs + 2
	// backlogsInSlot lets a channel fill or drain before measuring starts, if its two ends differ by a sixth in speed.
	backlogsInSlot = 6
)

// A timing sets the length of experiments from the rate of progress in recent baselines.
type timing struct {
	latency bool
	elapsed float64
	cost    stats.Cost
	// backlog is the longest that was seen.
	backlog time.Duration
	// maxSlot is the longest slot that leaves time for fullRounds of every target, and maxSettlingSlot the longest that leaves
	// time for minRounds. Both are zero until fit is called.
	maxSlot, maxSettlingSlot time.Duration
}

func (p *timing) observe(elapsed time.Duration, cost stats.Cost) {
	const kept = 0.9
	p.elapsed = p.elapsed*kept + float64(elapsed)
	p.cost = stats.Cost{Total: p.cost.Total * kept, Units: p.cost.Units * kept}.Plus(cost)
}

// unit is the time in which one more unit of progress shows the effect of a speed-up.
func (p *timing) unit() time.Duration {
	between := p.elapsed / max(p.cost.Units, 0.5)
	if p.latency && p.cost.Units > 0 {
		between = max(between, p.cost.Each()/2)
	}
	return time.Duration(between)
}

func (p *timing) ordinarySlot() time.Duration { return max(defaultUnits*p.unit(), defaultSlot) }

// slot returns the length of a slot. With a channel backlog it grows until half of an experiment lets the channel settle.
// An experiment lasts five quarters of a slot.
func (p *timing) slot() time.Duration {
	ordinary, settling := p.ordinarySlot(), 2*backlogsInSlot*p.backlog*4/5
	if p.maxSlot > 0 {
		ordinary, settling = min(ordinary, p.maxSlot), min(settling, p.maxSettlingSlot)
	}
	return max(ordinary, settling)
}

// experiment returns an experiment that starts with a time to settle, in which work from the previous one drains.
func (p *timing) experiment(target overlay.Target, speedup float64) overlay.Experiment {
	whole := p.slot() + p.slot()/4
	settle := max(p.slot()/4, min(backlogsInSlot*p.backlog, whole/2))
	return overlay.Experiment{Target: target, Speedup: speedup, Settle: settle, Duration: whole - settle}
}

// unsettled reports whether the time has been too short to let channels fill and drain.
func (p *timing) unsettled() bool { return p.slot() < backlogsInSlot*p.backlog/2 }

func roundLength(slot time.Duration) time.Duration { return slotsInRound * (slot + slot/4) }

func (p *timing) minSlot() time.Duration { return max(minUnits*p.unit(), slotFloor) }

// maxTargets returns how many targets fit in the time left. It shortens slots to fit a few, since one alone ranks nothing.
func (p *timing) maxTargets(left time.Duration) int {
	const fewTargets, targetLimit, roundsEach = 3, 24, fullRounds + 6
	few := fewTargets
	if p.backlog > 0 { // the channel may have nothing to do with progress, and should not crowd out the targets
		few = min(max(int(left/roundLength(p.ordinarySlot())/roundsEach), few), 2*few)
	}
	withFullSlots, withShortSlots := int(left/roundLength(p.slot())/roundsEach), int(left/roundLength(p.minSlot())/minRounds)
	return min(max(withFullSlots, min(withShortSlots, few), 1), targetLimit)
}

// fit shortens the slots if the time is short, and fails if they would be too short to measure anything.
func (p *timing) fit(targets int, left time.Duration) error {
	minSlot := p.minSlot()
	needed := time.Duration(targets*minRounds) * roundLength(minSlot)
	if needed <= left {
		p.maxSettlingSlot = time.Duration(float64(minSlot) * float64(left) / float64(needed))
		p.maxSlot = max(p.maxSettlingSlot*minRounds/fullRounds, minSlot)
		return nil
	}
	advice := fmt.Sprintf("give -d %.0fs or more", (2*needed).Seconds()+1)
	if minSlot == slotFloor {
		return fmt.Errorf("the time is too short for the experiments; %s", advice)
	}
	return fmt.Errorf("progress comes only about every %s, too seldom to measure in this time; %s, or mark smaller units of work",
		figure.Milliseconds(p.unit().Seconds()*1000), advice)
}
