package loop

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestTimersMatchAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var l Loop
		var timers [12]Timer
		due := map[int]Time{}
		for i := range timers {
			timers[i].Init(&l, func() {
				if at, set := due[i]; !set || at > l.now {
					t.Errorf("timer %d fired at %d; set %v, for %d", i, l.now, set, at)
				}
				delete(due, i)
			})
		}
		which, delay := rapid.IntRange(0, len(timers)-1), rapid.Int64Range(0, 40)
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				i, d := which.Draw(t, "timer"), time.Duration(delay.Draw(t, "delay"))
				timers[i].Set(d)
				due[i] = l.now.Add(d)
			},
			"stop":    func(t *rapid.T) { i := which.Draw(t, "timer"); timers[i].Stop(); delete(due, i) },
			"release": func(t *rapid.T) { i := which.Draw(t, "timer"); timers[i].Release(); delete(due, i) },
			"turn": func(t *rapid.T) {
				l.now += Time(delay.Draw(t, "time") / 4)
				l.fireTimers()
				if l.timers.next() <= l.now {
					t.Errorf("the next wait would end at once")
				}
			},
			"": func(t *rapid.T) {
				for i := range timers {
					if at, set := due[i]; set != timers[i].Pending() || set && at < l.timers.next() {
						t.Errorf("timer %d: set %v for %d, pending %v, and the loop wakes at %d", i, set, at, timers[i].Pending(), l.timers.next())
					}
				}
			},
		})
	})
}

func TestTimerThatSetsItselfLetsTheLoopTurn(t *testing.T) {
	var l Loop
	var timer Timer
	fired := 0
	timer.Init(&l, func() { fired++; timer.Set(0) })
	timer.Set(0)
	l.fireTimers()
	if fired != 1 {
		t.Errorf("fired %d times", fired)
	}
}

func TestTimersWakeARealLoop(t *testing.T) {
	onDrivers(t, func(t *testing.T, r *rig) {
		var timer Timer
		fired := make(chan Time)
		timer.Init(r.Loops[0], func() { fired <- Clock() })
		for _, d := range []time.Duration{time.Hour, 0, 5 * time.Millisecond, 50 * time.Microsecond} {
			due := Clock().Add(d)
			r.Each(func(*Loop) { timer.SetAt(due) })
			if d < time.Hour && await(t, fired) < due {
				t.Errorf("a timer of %v fired early", d)
			}
		}
	})
}

// BenchmarkRestartTimer is what each request pays for a timeout, among 100,000 others.
func BenchmarkRestartTimer(b *testing.B) {
	var l Loop
	timers := make([]Timer, 100_000)
	for i := range timers {
		timers[i].Init(&l, nil)
		timers[i].Set(time.Minute)
	}
	for b.Loop() {
		l.now++
		timers[int(l.now)%len(timers)].Set(time.Minute)
	}
}
