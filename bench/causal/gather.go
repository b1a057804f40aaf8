package main

import (
	"hash/crc32"
	"math"
	"slices"
	"sync"
)

var (
	scoreWork = &dial{function: "main.score", normal: 24}
	mergeWork = &dial{function: "main.merge", normal: 16}
)

// runGather answers one query at a time: it starts a goroutine for each shard, waits for all, and merges their scores.
func runGather() error {
	shards := make([][]float64, 6)
	for i := range shards {
		shards[i] = make([]float64, 1000)
	}
	for query := 0; ; query++ {
		var all sync.WaitGroup
		for i, shard := range shards {
			all.Go(func() { score(shard, crc32.ChecksumIEEE([]byte{byte(query), byte(i)})) })
		}
		all.Wait()
		sink.Add(uint64(merge(shards)))
		progress()
	}
}

func score(shard []float64, seed uint32) {
	for range scoreWork.amount() {
		for i := range shard {
			seed = seed*1664525 + 1013904223
			shard[i] = math.Log1p(float64(seed))
		}
	}
}

func merge(shards [][]float64) (best float64) {
	var top [600]float64
	for pass := range mergeWork.amount() {
		for i, shard := range shards {
			copy(top[i*100:(i+1)*100], shard[pass*50:])
		}
		slices.Sort(top[:])
		best = max(best, top[len(top)-1])
	}
	return best
}
