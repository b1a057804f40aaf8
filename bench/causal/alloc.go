package main

import "sync/atomic"

var (
	allocateWork = &dial{function: "main.allocate", normal: 4000}
	checksumWork = &dial{function: "main.checksum", normal: 100 * microsecond}
)

type node struct {
	next  *node
	value [7]uint64
}

// runAlloc keeps both cores busy, so the collector's work comes out of the workers' time. The live heap
// does not depend on the dial.
func runAlloc() error {
	var live, latest atomic.Pointer[node]
	for range 100_000 {
		live.Store(&node{next: live.Load()})
	}
	for range 2 {
		go func() {
			for {
				latest.Store(allocate())
				sink.Add(checksum(live.Load().value[0]))
				progress()
			}
		}()
	}
	select {}
}

func allocate() (list *node) {
	for range allocateWork.amount() {
		list = &node{next: list}
	}
	return list
}

func checksum(x uint64) uint64 {
	for range checksumWork.amount() {
		x = x*multiplier + 1
	}
	return x
}
