//go:build unix && !race

package store

import "golang.org/x/sys/unix"

// offHeap says that the Go runtime does not know of the chunks. On its heap, they would let as much
// garbage gather again before a collection.
const offHeap = true

func mapChunk() ([]byte, error) {
	return unix.Mmap(-1, 0, chunkSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
}

func unmapChunk(data []byte) {
	_ = unix.Munmap(data) // it fails only for a slice that Mmap did not return
}
