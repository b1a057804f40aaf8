package main

import "sync"

var (
	longerWork  = &dial{function: "main.longer", normal: 2000 * microsecond}
	shorterWork = &dial{function: "main.shorter", normal: 1600 * microsecond}
)

// runParallel waits for two tasks, so the longer one gains only until it is the shorter.
func runParallel() error {
	for {
		var tasks sync.WaitGroup
		tasks.Go(func() { sink.Add(longer(1)) })
		tasks.Go(func() { sink.Add(shorter(1)) })
		tasks.Wait()
		progress()
	}
}

func longer(x uint64) uint64 {
	for range longerWork.amount() {
		x = x*multiplier + 1
	}
	return x
}

func shorter(x uint64) uint64 {
	for range shorterWork.amount() {
		x = x*multiplier + 1
	}
	return x
}
