package ratelimit

import (
	"encoding/binary"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

func at(d time.Duration) loop.Time { return loop.Time(d) }

func TestBurstAndThenTheRate(t *testing.T) {
	l, taken := New(100, time.Second, 20), 0
	for now := time.Duration(0); now <= 10*time.Second; now += 100 * time.Microsecond {
		if wait := l.Take(0, nil, at(now)); wait == 0 {
			taken++
		} else if (now+wait)%(10*time.Millisecond) != 0 {
			t.Fatalf("at %v the wait is %v", now, wait)
		}
	}
	if taken != 1020 {
		t.Errorf("%d requests were taken, want 1020", taken)
	}
	for taken = 0; l.Take(0, nil, at(time.Hour)) == 0; {
		taken++
	}
	if taken != 20 {
		t.Errorf("after a rest %d were taken, want the burst", taken)
	}
}

func TestExactForLoopsWhoseClocksDiffer(t *testing.T) {
	l := New(1, time.Hour, 1000)
	var taken atomic.Int64
	var loops sync.WaitGroup
	for i := range 4 {
		loops.Go(func() {
			for range 250 {
				if l.Take(0, nil, at(time.Duration(4-i)*time.Millisecond)) == 0 {
					taken.Add(1)
				}
			}
		})
	}
	loops.Wait()
	if taken.Load() != 1000 || l.Take(0, nil, 0) == 0 {
		t.Errorf("%d were taken, want 1000 and no more", taken.Load())
	}
}

func TestFloodOfKeysFreesNobody(t *testing.T) {
	l := New(1, time.Hour, 2)
	flood := func(from uint64, count int, now time.Duration) (taken int) {
		var key [8]byte
		for i := range count {
			binary.BigEndian.PutUint64(key[:], from+uint64(i))
			if l.Take(1, key[:], at(now)) == 0 {
				taken++
			}
		}
		return taken
	}
	spent, half := []byte("spent"), []byte("half")
	for _, key := range [][]byte{spent, spent, half} {
		l.Take(0, key, 0)
	}
	if taken := flood(0, 2*maxKeys, time.Second); taken < maxKeys-2 || taken > maxKeys+2*shards {
		t.Errorf("%d of the flood were taken", taken)
	}
	for i := range l.shards {
		if n := len(l.shards[i].fullAt); n > keysPerShard {
			t.Fatalf("a shard holds %d keys", n)
		}
	}
	if l.Take(0, spent, at(time.Minute)) == 0 || l.Take(0, half, at(time.Minute)) != 0 {
		t.Error("the flood changed what others have left")
	}
	if taken := flood(1<<40, 10_000, 3*time.Hour); taken != 10_000 {
		t.Errorf("once the flood's buckets were full again, only %d newcomers were taken", taken)
	}
}
