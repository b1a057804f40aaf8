package diagnose

import (
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/diagnose/gctrace"
	"github.com/fullbore-go/fullbore/internal/diagnose/tracedigest"
	"github.com/fullbore-go/fullbore/internal/load/result"
)

func garbage(s *scene) {
	s.spends(0.6, "syscall.write net/http.(*conn).serve")
	s.spends(0.4, "runtime.gcDrain runtime.gcBgMarkWorker")
	s.allocates(900, 0, 32<<10, "io.copyBuffer io.Copy main.relay:12 main.route:3"+handler)
}

func TestMemory(t *testing.T) {
	judge(t, []verdict{
		{"garbage from one line", "gc allocation:12", "io.CopyBuffer", garbage},
		{"the same under a low GOGC", "gc gc:12 allocation:12", "GOGC=100", func(s *scene) {
			garbage(s)
			s.traced().Cycles = []tracedigest.Cycle{{Live: 200 << 20, NextGoal: 220 << 20}}
		}},
		{"the same while the live heap wavers", "gc allocation:12", "", func(s *scene) {
			garbage(s)
			s.traced().Cycles = []tracedigest.Cycle{{Live: 9 << 20, Goal: 14 << 20, NextGoal: 18 << 20}}
		}},
		{"garbage under a load too light to price it", "waiting allocation:12", "io.CopyBuffer", func(s *scene) {
			s.spends(0.03, "syscall.write")
			s.allocates(48, 0, 32<<10, "io.copyBuffer io.Copy main.relay:12"+handler)
		}},
		{"a light load with garbage from several lines", "unknown", "", func(s *scene) {
			s.spends(0.03, "syscall.write")
			s.allocates(24, 0, 512, "main.decode:5"+handler)
			s.allocates(24, 0, 512, "main.encode:8"+handler)
		}},
		{"garbage that costs little", "cpu", "", func(s *scene) {
			garbage(s)
			s.spends(8, "syscall.read")
		}},
		{"what net/http needs for any request", "cpu", "", func(s *scene) {
			s.spends(0.8, "syscall.write")
			s.spends(0.2, "runtime.gcBgMarkWorker")
			s.allocates(900, 0, 400, "net/http.Header.Clone net/http.(*response).Write main.reply:4"+handler)
		}},
		{"one heap profile", "unknown allocation:12", "since the process started", func(s *scene) {
			garbage(s)
			s.CPU, s.Allocs.Cumulative = nil, true
		}},
		{"a map that grows", "unknown heap_growth:8", "30 MiB", func(s *scene) { s.allocates(30, 30, 1024, "main.remember:8"+handler) }},
		{"garbage that is live at the snapshot", "unknown allocation:8", "", func(s *scene) { s.allocates(3000, 30, 1024, "main.encode:8"+handler) }},
		{"a pool that fills", "unknown", "", func(s *scene) { s.allocates(8, 8, 32<<10, "main.fresh:8 sync.(*Pool).Get main.relay:9") }},
	})
}

func logOf(percent float64, liveMB func(cycle float64) float64) *gctrace.Summary {
	log := &gctrace.Summary{Totals: gctrace.Totals{Cycles: 40, MaxPauseMS: 0.56, MaxMarkMS: 840}, Seconds: 40}
	for cycle := range 40 {
		live := liveMB(float64(cycle))
		log.Last = gctrace.Cycle{CPUPercent: percent, LiveMB: live, GoalMB: 2 * live}
		log.Timeline = append(log.Timeline, gctrace.Point{Seconds: float64(cycle), Totals: gctrace.Totals{MinLiveMB: live, MaxLiveMB: live, MaxGoalMB: 2 * live}})
	}
	return log
}

func TestLogAlone(t *testing.T) {
	judge(t, []verdict{
		{"a costly collector", "gc gc:0", "840 ms, is concurrent and not a pause", func(s *scene) { s.GC = logOf(20, func(float64) float64 { return 240 }) }},
		{"a heap that levels off", "unknown", "", func(s *scene) { s.GC = logOf(1, func(c float64) float64 { return min(1+20*c, 240) }) }},
		{"a heap that does not", "unknown heap_growth:0", "", func(s *scene) { s.GC = logOf(1, func(c float64) float64 { return 1 + 20*c }) }},
	})
}

func TestLocks(t *testing.T) {
	const at = "sync.(*Mutex).Lock main.put:7 main.work:2"
	busyLock := func(s *scene, work string) {
		s.waits(7, 3000, at).Waker = stack("sync.(*Mutex).Unlock main.put:9 main.work:2")
		s.traced().Running, s.traced().Runnable = 2*time.Second, 14*time.Second
		s.spends(0.8, work+" main.work:2")
		s.spends(1.2, "syscall.write")
	}
	judge(t, []verdict{
		{"one mutex", "lock lock_contention:7", "Shard", func(s *scene) { s.waits(60, 900, at) }},
		{"its callers' waits", "lock lock_contention:7", "", func(s *scene) {
			s.waits(8, 900, at)
			s.waits(8, 900, "runtime.chanrecv1 main.await:20"+handler).ByPeer = 900
		}},
		{"the transport's", "lock lock_contention:5", "httppool", func(s *scene) {
			s.waits(60, 900, "sync.(*Mutex).Lock net/http.(*Transport).queueForIdleConn net/http.Get main.call:5")
		}},
		{"shards that fill the CPU", "cpu cpu:8", "", func(s *scene) {
			s.waits(60, 900, at)
			s.spends(2, "main.put:8 main.work:2")
		}},
		{"a lock that is always held, on a full CPU", "lock lock_contention:7", "", func(s *scene) { busyLock(s, "main.hash:30 main.put:8") }},
		{"the same work after the unlock", "cpu cpu:10", "", func(s *scene) { busyLock(s, "main.put:10") }},
		{"spinning that fills the CPU", "lock lock_contention:7", "", func(s *scene) {
			s.waits(60, 900, at)
			s.spends(2, "internal/sync.(*Mutex).lockSlow "+at)
		}},
		{"spinning with no queue", "lock lock_contention:7", "Spinning", func(s *scene) {
			s.spends(0.8, "internal/sync.(*Mutex).lockSlow "+at)
			s.spends(1.2, "main.put:8 main.work:2")
		}},
		{"a dump alone", "lock lock_contention:7", "", func(s *scene) { s.dumps(1, 50, "sync.Mutex.Lock", at, "main.main") }},
		{"a mutex profile alone", "lock lock_contention:9", "", func(s *scene) {
			s.Mutex = profileOf(time.Second, "contentions delay", row{"sync.(*Mutex).Unlock main.put:9", []int64{900, 60e9}})
		}},
	})
}

func TestWaiting(t *testing.T) {
	const inSelect = "runtime.selectgo main.await:20"
	judge(t, []verdict{
		{"a small SQL pool", "waiting blocked:4", "SetMaxOpenConns", func(s *scene) {
			s.waits(60, 900, "runtime.selectgo database/sql.(*DB).conn main.query:4"+handler)
		}},
		{"a slow backend", "waiting blocked:5", "other side", func(s *scene) {
			s.waits(60, 900, "runtime.selectgo net/http.(*Transport).roundTrip main.call:5"+handler)
		}},
		{"a quick backend", "idle", "", func(s *scene) {
			s.waits(2, 900, "runtime.selectgo net/http.(*Transport).roundTrip main.call:5"+handler)
		}},
		{"a semaphore among workers", "waiting blocked:20", "semaphore", func(s *scene) { s.waits(60, 900, inSelect).ByPeer = 900 }},
		{"idle workers", "idle", "", func(s *scene) { s.waits(60, 900, inSelect) }},
		{"long polls", "idle", "", func(s *scene) { s.waits(60, 30, inSelect+handler).ByRuntime = 30 }},
		{"event streams", "idle", "", func(s *scene) { s.waits(60, 900, inSelect+handler).Finished = 0 }},
		{"waits too long to be the load's", "waiting", "", func(s *scene) {
			s.waits(60, 900, inSelect+handler).ByRuntime = 900
			s.Load = &result.Run{Succeeded: 1, Rate: 1000, Latency: result.Percentiles{Mean: 1, P99: 3}}
		}},
		{"a queue for a full CPU", "cpu cpu:3", "", func(s *scene) {
			s.waits(60, 900, inSelect+handler).ByReceiver = 900
			s.spends(2, "main.hash:3")
		}},
	})
}

func TestGoroutines(t *testing.T) {
	const at = "main.ask.func1:14"
	judge(t, []verdict{
		{"a leak", "unknown goroutine_leak:14", "start at main.ask (file.go:13)", func(s *scene) {
			s.dumps(1, 50, "chan send", at, "main.ask:13")
			s.dumps(1, 900, "chan send", at, "main.ask:13")
		}},
		{"a leak after each timeout", "waiting goroutine_leak:14", "", func(s *scene) {
			s.dumps(1, 50, "chan send", at, "main.ask:13")
			s.dumps(1, 900, "chan send", at, "main.ask:13")
			s.waits(60, 900, "runtime.selectgo main.ask:16"+handler).ByRuntime = 900
		}},
		{"a leak that nothing feeds now", "waiting goroutine_leak:14", "", func(s *scene) {
			s.dumps(1, 900, "chan send", at, "main.ask:13")
			s.dumps(1, 900, "chan send", at, "main.ask:13")
			s.traced()
		}},
		{"a queue that lengthens", "waiting", "", func(s *scene) {
			s.spends(0.1, "syscall.write")
			s.dumps(1, 50, "chan send", at, "main.ask:13")
			s.dumps(800, 900, "chan send", at, "main.ask:13")
		}},
		{"a large pool", "unknown", "", func(s *scene) {
			s.dumps(1, 900, "chan receive", at, "main.start:13")
			s.dumps(1, 900, "chan receive", at, "main.start:13")
		}},
		{"a large pool in one dump", "unknown", "", func(s *scene) { s.dumps(1, 900, "chan receive", at, "main.start:13") }},
		{"new clients", "unknown", "", func(s *scene) {
			s.dumps(1, 5, "IO wait", "internal/poll.(*FD).Read net/http.(*conn).serve", "net/http.(*Server).Serve")
			s.dumps(1, 900, "IO wait", "internal/poll.(*FD).Read net/http.(*conn).serve", "net/http.(*Server).Serve")
		}},
		{"stacks that grow", "cpu stack_growth:31", "Reuse the goroutine", func(s *scene) {
			s.spends(0.5, "runtime.copystack runtime.newstack main.encode:11 main.write:17")
			s.spends(0.5, "syscall.write")
			s.traced().Spawns = []*tracedigest.Spawn{
				{Place: tracedigest.Place{Stack: stack("main.other:40")}, Entry: "main.log", Count: 9000},
				{Place: tracedigest.Place{Stack: stack("main.send:31")}, Entry: "main.write", Count: 5000},
			}
		}},
	})
}

func TestSystemCalls(t *testing.T) {
	const read, write = "internal/poll.(*FD).Read net.(*conn).Read ", "internal/poll.(*FD).Write net.(*conn).Write "
	pieces := func(s *scene) {
		s.spends(1, write+"main.serve:9")
		s.calls(60000, write+"main.serve:9").Repeats = 40000
	}
	dials := func(s *scene) {
		s.calls(900, "syscall.Connect main.dialer:2 net/http.(*Transport).dialConn").Origin = stack("net/http.(*Transport).queueForDial main.call:5" + handler)
		s.calls(1000, write+"net/http.persistConnWriter.Write net/http.(*persistConn).writeLoop")
	}
	judge(t, []verdict{
		{"small writes", "cpu small_io:9", "bufio.Writer", pieces},
		{"large writes", "cpu cpu:9", "", func(s *scene) {
			pieces(s)
			s.Host = &evidence.Host{IOCalls: 1, IOBytes: 32 << 10}
		}},
		{"one read and one write for each message", "cpu cpu:9", "", func(s *scene) {
			s.spends(1, write+"main.serve:9")
			s.calls(30000, write+"main.serve:9")
			s.calls(60000, read+"main.serve:7").AfterWait = 30000
		}},
		{"a dial for each request", "cpu connection_churn:5", "MaxIdleConnsPerHost", func(s *scene) {
			dials(s)
			s.calls(900, "net.(*netFD).Close")
			s.spends(0.5, "net.(*Dialer).DialContext")
			s.waits(150, 1000, "runtime.selectgo net/http.(*Transport).roundTrip main.call:5"+handler)
		}},
		{"a pool that fills", "idle", "", dials},
	})
}

func TestLimits(t *testing.T) {
	judge(t, []verdict{
		{"no evidence", "unknown", "", func(*scene) {}},
		{"only the host's counts", "cpu", "", func(s *scene) {
			s.Host = &evidence.Host{Window: evidence.Window{Duration: time.Second}, CPUs: 2, UserTime: 2 * time.Second}
		}},
		{"only our own profiling", "idle", "", func(s *scene) {
			s.spends(0.5, "compress/gzip.(*Writer).Write runtime/pprof.profileWriter")
			s.allocates(900, 90, 1<<20, "compress/flate.NewWriter net/http/pprof.Index main.route:3"+handler)
			s.waits(1, 1, "runtime.selectgo net/http/pprof.Trace main.route:3"+handler)
		}},
		{"a quota, and the queues that it makes", "quota cpu_throttled:3", "0.2 cores", func(s *scene) {
			s.spends(0.2, "main.hash:3")
			s.waits(60, 900, "sync.(*Mutex).Lock main.put:7")
			s.Host = &evidence.Host{Quota: &evidence.Quota{Limit: 2e7, Period: 1e8, Periods: 30, Throttled: 29, ThrottledTime: 4e9}}
		}},
	})
}
