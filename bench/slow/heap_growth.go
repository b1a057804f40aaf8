package main

import (
	"net/http"
	"sync"
	"time"
)

func growingMap() http.HandlerFunc {
	var lock sync.Mutex
	sessions, next := map[int][]byte{}, 0
	return func(w http.ResponseWriter, _ *http.Request) {
		lock.Lock()
		next++
		sessions[next] = make([]byte, 4096) // the fault
		if *fixed {
			delete(sessions, next-100)
		}
		lock.Unlock()
		reply(w)
	}
}

func growingSlice() {
	go func() {
		var history [][512]int64
		for now := range time.Tick(time.Millisecond) {
			history = append(history, [512]int64{now.UnixNano()}) // the fault
			if *fixed && len(history) == 100 {
				history = history[:0]
			}
		}
	}()
}
