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
	usualSlot, shortestSlot = 40 * time.Millisecond, 15 * time.Millisecond
	usualUnits, fewestUnits = 12, 3
	slotsInRound            = 3
	// leastRounds leave some time to spare over those that an interval needs.
	leastRounds = stats.FewestPairs + 2
	// backlogsInSlot lets a channel fill or drain before measuring starts, if its two ends differ by a sixth in speed.
	backlogsInSlot = 6
)

// A pace follows the rate of progress in recent baselines, and sets the length of experiments by it.
type pace struct {
	latency bool
	elapsed float64
	cost    stats.Cost
	// backlog is the longest that was seen.
	backlog time.Duration
	// longest is the slot that leaves time for every target's full rounds, and utmost for its least. Both are zero before fit.
	longest, utmost time.Duration
}

func (p *pace) observe(elapsed time.Duration, cost stats.Cost) {
	const kept = 0.9
	p.elapsed = p.elapsed*kept + float64(elapsed)
	p.cost = stats.Cost{Total: p.cost.Total * kept, Units: p.cost.Units * kept}.Plus(cost)
}

// unit is the time in which one more unit of progress shows the effect of a speed-up.
func (p *pace) unit() time.Duration {
	between := p.elapsed / max(p.cost.Units, 0.5)
	if p.latency && p.cost.Units > 0 {
		between = max(between, p.cost.Each()/2)
	}
	return time.Duration(between)
}

func (p *pace) ordinarySlot() time.Duration { return max(usualUnits*p.unit(), usualSlot) }

// slot grows with a backlog, until half of an experiment, which is five quarters of a slot, lets that settle.
func (p *pace) slot() time.Duration {
	ordinary, settling := p.ordinarySlot(), 2*backlogsInSlot*p.backlog*4/5
	if p.longest > 0 {
		ordinary, settling = min(ordinary, p.longest), min(settling, p.utmost)
	}
	return max(ordinary, settling)
}

// experiment lets work that began under the one before drain away first.
func (p *pace) experiment(target overlay.Target, speedup float64) overlay.Experiment {
	whole := p.slot() + p.slot()/4
	settle := max(p.slot()/4, min(backlogsInSlot*p.backlog, whole/2))
	return overlay.Experiment{Target: target, Speedup: speedup, Settle: settle, Duration: whole - settle}
}

// unsettled reports whether the time has been too short to let channels fill and drain.
func (p *pace) unsettled() bool { return p.slot() < backlogsInSlot*p.backlog/2 }

func roundOf(slot time.Duration) time.Duration { return slotsInRound * (slot + slot/4) }

func (p *pace) leastSlot() time.Duration { return max(fewestUnits*p.unit(), shortestSlot) }

// affordable is the number of targets that the time allows. A few are worth shorter slots, since one alone ranks nothing.
func (p *pace) affordable(left time.Duration) int {
	const fewTargets, mostTargets, roundsEach = 3, 24, fullRounds + 6
	few := fewTargets
	if p.backlog > 0 { // the channel may have nothing to do with progress, and should not crowd out the targets
		few = min(max(int(left/roundOf(p.ordinarySlot())/roundsEach), few), 2*few)
	}
	atEase, squeezed := int(left/roundOf(p.slot())/roundsEach), int(left/roundOf(p.leastSlot())/leastRounds)
	return min(max(atEase, min(squeezed, few), 1), mostTargets)
}

// fit shortens the slots if the time is short, and fails if they would be too short to measure anything.
func (p *pace) fit(targets int, left time.Duration) error {
	least := p.leastSlot()
	needed := time.Duration(targets*leastRounds) * roundOf(least)
	if needed <= left {
		p.utmost = time.Duration(float64(least) * float64(left) / float64(needed))
		p.longest = max(p.utmost*leastRounds/fullRounds, least)
		return nil
	}
	advice := fmt.Sprintf("give -d %.0fs or more", (2*needed).Seconds()+1)
	if least == shortestSlot {
		return fmt.Errorf("the time is too short for the experiments; %s", advice)
	}
	return fmt.Errorf("progress comes only about every %s, too seldom to measure in this time; %s, or mark smaller units of work",
		figure.Milliseconds(p.unit().Seconds()*1000), advice)
}
