package main

import (
	"crypto/sha256"
	"net/http"
	"runtime/debug"
	"sync/atomic"
)

type node struct {
	next *node
	_    [6]*int
}

// chains is about 64 MiB of pointers for the collector to follow.
var chains [1024]*node

func fillHeap() {
	for i := range 1 << 20 {
		chains[i%len(chains)] = &node{next: chains[i%len(chains)]}
	}
}

var latest atomic.Pointer[[4096]byte]

func makeGarbage() {
	page := new([4096]byte) // the fault
	sha256.Sum256(page[:])
	latest.Store(page)
}

func largeHeap() http.HandlerFunc {
	fillHeap()
	debug.SetGCPercent(either(5, 400))
	return func(w http.ResponseWriter, _ *http.Request) {
		makeGarbage()
		reply(w)
	}
}

func nearMemoryLimit() {
	fillHeap()
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(either[int64](90<<20, 700<<20))
	go func() {
		for block := make([]byte, 32<<10); ; sha256.Sum256(block) {
			makeGarbage()
		}
	}()
}
