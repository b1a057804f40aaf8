package generator

import (
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/load/stats"
)

// A stallProbe measures how late a loop's timers fire. That shows stalls of the machine in a closed loop, which has
// no schedule to be late for.
type stallProbe struct {
	loop   *loop.Loop
	timer  loop.Timer
	due    loop.Time
	delays stats.Histogram
}

func startStallProbe(l *loop.Loop, from loop.Time) *stallProbe {
	p := &stallProbe{loop: l}
	p.timer.Init(l, p.fire)
	p.timer.NotATimeout()
	p.scheduleAfter(from)
	return p
}

func (p *stallProbe) fire() {
	now := p.loop.ReadClock()
	p.delays.Record(now.Sub(p.due))
	p.scheduleAfter(now)
}

func (p *stallProbe) scheduleAfter(t loop.Time) {
	p.due = t.Add(result.ProbeInterval)
	p.timer.SetAt(p.due)
}
