package main

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// oneMutex holds its lock over a slow write. The fix gives each caller's key a lock of its own.
func oneMutex() http.HandlerFunc {
	locks := make([]sync.Mutex, either(1, 1024))
	var keys atomic.Uint32
	return func(w http.ResponseWriter, _ *http.Request) {
		lock := &locks[int(keys.Add(1))%len(locks)]
		lock.Lock() // the fault
		time.Sleep(200 * time.Microsecond)
		lock.Unlock()
		reply(w)
	}
}

type table[V any] struct {
	lock sync.RWMutex
	row  V
}

func (t *table[V]) get() V {
	t.lock.RLock() // the fault
	defer t.lock.RUnlock()
	return t.row
}

func (t *table[V]) refresh(load func() V) {
	var row V
	if *fixed {
		row = load()
	}
	t.lock.Lock()
	defer t.lock.Unlock()
	if !*fixed {
		row = load()
	}
	t.row = row
}

func oneRWMutex() {
	var t table[int]
	go func() {
		for {
			t.refresh(func() int { time.Sleep(20 * time.Millisecond); return 1 })
		}
	}()
	for range 32 {
		go func() {
			for {
				time.Sleep(time.Duration(t.get()+1) * time.Millisecond)
			}
		}()
	}
}
