package main

import (
	"io"
	"net/http"
)

// reuseWriters is a switch: it removes all growth of the writers' stacks, whatever -speedup says.
var reuseWriters = &dial{function: "runtime.newstack"}

// runStack starts a goroutine for each write, as net/http's HTTP/2 server does. Each begins with a small
// stack, which the write outgrows several times.
func runStack() error {
	writers := make(chan func())
	for range 16 {
		go func() {
			for write := range writers {
				write()
			}
		}()
	}
	return http.ListenAndServe(*address, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		written := make(chan struct{})
		write := func() {
			writeThrough(w, 60)
			written <- struct{}{}
		}
		for range 4 {
			if reuseWriters.fast.Load() {
				writers <- write
			} else {
				go write()
			}
			<-written
		}
		finished.Add(1)
	}))
}

// writeThrough stands for layers of encoders, each with a buffer on the stack.
func writeThrough(w io.Writer, layers int) byte {
	if layers == 0 {
		_, _ = io.WriteString(w, "chunk\n")
		return 0
	}
	var buffer [256]byte
	buffer[layers] = byte(layers)
	return buffer[writeThrough(w, layers-1)]
}
