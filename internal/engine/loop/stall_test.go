package loop

import (
	"net"
	"sync/atomic"
	"testing"
	"time"
)

const stallTimeout = 300 * time.Millisecond

// A stallingDriver runs a function once after a wait, as if the process had been stopped there.
type stallingDriver struct {
	Driver
	stall *atomic.Pointer[func()]
}

func (d stallingDriver) Wait(deadline Time, hold Hold) []Event {
	events := d.Driver.Wait(deadline, hold)
	if stall := d.stall.Swap(nil); stall != nil {
		(*stall)()
	}
	return events
}

func TestInputThatCameDuringAStallBeatsTheTimeout(t *testing.T) {
	for name, newDriver := range map[string]NewDriver{"native": Native, "portable": Portable} {
		t.Run(name, func(t *testing.T) {
			var stall atomic.Pointer[func()]
			r := newRig(t, Options{Loops: 1, Driver: func() (Driver, error) { return stallingDriver{must(newDriver()), &stall}, nil }})
			const talkers = 2*maxEvents + 1
			var scripts []*script
			accepted, outcomes := make(chan bool), make(chan string, talkers+1)
			address := r.serve(nil, func(s *script) {
				end := func(outcome string) {
					s.Abort()
					outcomes <- outcome
				}
				s.data = func(p []byte) int {
					end("read")
					return len(p)
				}
				s.timeout = func() { end("timeout") }
				scripts = append(scripts, s)
				accepted <- true
			})
			var clients []net.Conn
			for range talkers + 1 {
				clients = append(clients, dial(t, address))
				await(t, accepted)
			}
			r.Each(func(l *Loop) {
				for _, s := range scripts {
					s.SetTimeout(stallTimeout)
				}
				stall.Store(new(func() {
					for _, c := range clients[:talkers] {
						_, _ = c.Write([]byte("in time"))
					}
					time.Sleep(2 * stallTimeout)
				}))
				l.driver.Wake()
			})
			counts := map[string]int{}
			for range clients {
				counts[await(t, outcomes)]++
			}
			if counts["read"] != talkers {
				t.Errorf("%v, want a timeout only for the one silent client", counts)
			}
		})
	}
}

func TestTimeoutSetInAStalledTurnGetsItsWholeTime(t *testing.T) {
	onDrivers(t, func(t *testing.T, r *rig) {
		var timeout, pacer Timer
		var resumed Time
		fired := make(chan time.Duration, 2)
		r.Each(func(l *Loop) {
			timeout.Init(l, func() { fired <- l.ReadClock().Sub(resumed) })
			pacer.Init(l, func() { fired <- 0 })
			pacer.NotATimeout()
			time.Sleep(2 * stallTimeout)
			resumed = l.ReadClock()
			timeout.Set(stallTimeout)
			pacer.Set(stallTimeout + time.Millisecond)
		})
		if first, second := await(t, fired), await(t, fired); first != 0 || second < stallTimeout {
			t.Errorf("timers fired %v and %v after the stall, want the punctual one and then %v", first, second, stallTimeout)
		}
	})
}

func TestTimeoutFiresOnALoopThatAlwaysStalls(t *testing.T) {
	r := newRig(t, Options{Loops: 1})
	var timeout, hog Timer
	fired := make(chan bool, 1)
	r.Each(func(l *Loop) {
		hog.Init(l, func() {
			time.Sleep(2 * minStall)
			hog.Set(1)
		})
		hog.NotATimeout()
		hog.Set(1)
		timeout.Init(l, func() {
			hog.Stop()
			fired <- true
		})
		timeout.Set(minStall)
	})
	await(t, fired)
}
