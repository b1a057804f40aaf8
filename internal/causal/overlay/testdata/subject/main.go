// Subject does what the tests of the profiler need, chosen by its argument.
package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"time"

	"github.com/fullbore-go/fullbore/causal"
)

var (
	sink    uint64
	garbage []byte
)

func main() {
	switch os.Args[1] {
	case "work":
		work()
	case "fail":
		time.Sleep(50 * time.Millisecond)
		fmt.Fprintln(os.Stderr, "out of luck")
		os.Exit(3)
	case "parent":
		child := exec.Command(must(os.Executable()), "sleep")
		child.ExtraFiles = []*os.File{must(must(net.Dial("tcp", os.Args[2])).(*net.TCPConn).File())}
		must(0, child.Start())
		causal.Progress("started")
		time.Sleep(time.Minute)
	case "sleep":
		time.Sleep(time.Minute)
	case "poll":
		poll()
	case "call":
		go work()
		call(must(net.Dial("tcp", os.Args[2])))
	}
}

func work() {
	spans := make(chan causal.Span)
	go func() {
		for span := range spans {
			span.End()
		}
	}()
	for {
		span := causal.Begin("job")
		sink += inlined(sink) // the busy line
		sink += generic(sink)
		allocate()
		spans <- span
		causal.Progress("job")
	}
}

func inlined(x uint64) uint64 {
	for range 100_000 {
		x = x*x + 1
	}
	return x
}

//go:noinline
func generic[T ~uint64](x T) T { return x + 1 }

func allocate() { garbage = make([]byte, 4<<10) }

// call fails if an answer is lost or changed.
func call(c net.Conn) {
	for question := byte(0); ; question++ {
		var answer [1]byte
		must(c.Write([]byte{question}))
		if must(io.ReadFull(c, answer[:])); answer[0] != question {
			panic("wrong answer")
		}
		causal.Begin("call").End()
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
