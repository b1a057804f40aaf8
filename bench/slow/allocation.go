package main

import (
	"bytes"
	"hash/crc32"
	"io"
	"net/http"
	"sync"
)

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// copyReplies hides WriteTo and ReadFrom, as most wrappers do.
func copyReplies() http.HandlerFunc {
	page := bytes.Repeat([]byte("x"), 200)
	return func(w http.ResponseWriter, _ *http.Request) {
		to, from := struct{ io.Writer }{w}, struct{ io.Reader }{bytes.NewReader(page)}
		if !*fixed {
			_, _ = io.Copy(to, from) // the fault
			return
		}
		buffer := buffers.Get().(*[32 << 10]byte)
		defer buffers.Put(buffer)
		_, _ = io.CopyBuffer(to, from, buffer[:])
	}
}

func scratchBuffers() http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if !*fixed {
			scratch := make([]byte, 32<<10) // the fault
			_, _ = w.Write(append(scratch[:0], "ok\n"...))
			return
		}
		scratch := buffers.Get().(*[32 << 10]byte)
		defer buffers.Put(scratch)
		_, _ = w.Write(append(scratch[:0], "ok\n"...))
	}
}

func repeat[T any](into []T, value T, n int) []T {
	for range n {
		into = append(into, value) // the fault
	}
	return into
}

func growSlices() {
	go func() {
		var kept []byte
		for {
			kept = repeat(either(nil, kept[:0]), 'x', 20_000)
			crc32.ChecksumIEEE(kept)
		}
	}()
}
