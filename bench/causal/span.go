package main

import (
	"time"

	"github.com/fullbore-go/fullbore/causal"
)

var (
	receiveWork = &dial{function: "main.receive", normal: 400 * microsecond}
	answerWork  = &dial{function: "main.answer", normal: 800 * microsecond}
	tidyWork    = &dial{function: "main.tidy", normal: 1400 * microsecond}
)

// runSpan has a latency that begins on one goroutine and ends on another. Most of the work comes after it.
func runSpan() error {
	type request struct {
		span  causal.Span
		began time.Time
		value uint64
	}
	requests := make(chan request)
	go func() {
		for {
			time.Sleep(4 * time.Millisecond)
			r := request{span: causal.Begin("request"), began: time.Now()}
			r.value = receive(1)
			requests <- r
		}
	}()
	for {
		r := <-requests
		x := answer(r.value)
		r.span.End()
		waited.Add(int64(time.Since(r.began)))
		finished.Add(1)
		sink.Add(tidy(x))
	}
}

func receive(x uint64) uint64 {
	for range receiveWork.amount() {
		x = x*multiplier + 1
	}
	return x
}

func answer(x uint64) uint64 {
	for range answerWork.amount() {
		x = x*multiplier + 1
	}
	return x
}

func tidy(x uint64) uint64 {
	for range tidyWork.amount() {
		x = x*multiplier + 1
	}
	return x
}
