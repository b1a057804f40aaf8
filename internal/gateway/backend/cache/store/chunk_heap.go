//go:build !unix || race

package store

// offHeap is false where there is no mmap, and under the race detector, which watches only Go's heap.
const offHeap = false

func mapChunk() ([]byte, error) { return make([]byte, chunkSize), nil }

func unmapChunk([]byte) {}
