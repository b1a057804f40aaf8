package main

import "sync"

var (
	insideWork  = &dial{function: "main.inside", normal: 600 * microsecond}
	outsideWork = &dial{function: "main.outside", normal: 400 * microsecond}
)

// runLock is a pool of workers who queue for one lock.
func runLock() error {
	var lock sync.Mutex
	for range 4 {
		go func() {
			for {
				x := outside(1)
				lock.Lock()
				sink.Add(inside(x))
				lock.Unlock()
				progress()
			}
		}()
	}
	select {}
}

func inside(x uint64) uint64 {
	for range insideWork.amount() {
		x = x*multiplier + 1
	}
	return x
}

func outside(x uint64) uint64 {
	for range outsideWork.amount() {
		x = x*multiplier + 1
	}
	return x
}
