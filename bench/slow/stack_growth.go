package main

import (
	"io"
	"net/http"
)

// encode needs about 60 KiB of stack, as a deep chain of encoders does.
//
//go:noinline
func encode(depth int) byte {
	var frame [512]byte
	frame[depth] = byte(depth)
	if depth == 0 {
		return 0
	}
	return encode(depth-1) + frame[depth/2]
}

func write(w io.Writer, done chan<- byte) {
	sum := encode(100)
	reply(w)
	done <- sum
}

func goroutinePerWrite() http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		done := make(chan byte, 1)
		if *fixed {
			write(w, done)
		} else {
			go write(w, done) // the fault
		}
		<-done
	}
}
