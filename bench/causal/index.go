package main

import (
	"crypto/sha256"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

var (
	rebuildWork = &dial{function: "main.rebuild", normal: 8}
	lookupWork  = &dial{function: "main.lookup", normal: 40}
)

// runIndex has readers of an index that a writer rebuilds now and then, while all of them wait.
func runIndex() error {
	var lock sync.RWMutex
	index := make([]uint32, 2000)
	for range 4 {
		go func() {
			for key := make([]byte, 4<<10); ; progress() {
				lock.RLock()
				sink.Add(lookup(index, key))
				lock.RUnlock()
			}
		}()
	}
	for range time.Tick(4 * time.Millisecond) {
		lock.Lock()
		rebuild(index)
		lock.Unlock()
	}
	return nil
}

func rebuild(index []uint32) {
	for range rebuildWork.amount() {
		for i := range index {
			index[i] = rand.Uint32()
		}
		slices.Sort(index)
	}
}

func lookup(index []uint32, key []byte) (found uint64) {
	for range lookupWork.amount() {
		sum := sha256.Sum256(key)
		at, _ := slices.BinarySearch(index, uint32(sum[0])<<24)
		key[0], found = sum[1], found+uint64(at)
	}
	return found
}
