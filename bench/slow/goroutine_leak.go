package main

import (
	"net/http"
	"time"
)

// abandonResults asks two replicas and takes the first answer.
func abandonResults() http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		answers := make(chan int, either(0, 2))
		for replica := range 2 {
			go func() {
				answers <- replica // the fault
			}()
		}
		<-answers
		reply(w)
	}
}

// forgetTickers leaks goroutines that still wake now and then.
func forgetTickers() {
	go func() {
		for range time.Tick(20 * time.Millisecond) {
			done := make(chan struct{})
			go keepAlive(done)
			if *fixed {
				close(done)
			}
		}
	}()
}

func keepAlive(done <-chan struct{}) {
	beat := time.NewTicker(300 * time.Millisecond)
	defer beat.Stop()
	for {
		select { // the fault
		case <-beat.C:
		case <-done:
			return
		}
	}
}
