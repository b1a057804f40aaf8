package main

import (
	"crypto/sha256"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// healthy has every kind of harmless waiting: idle workers and connections, tickers, long polls and event streams.
func healthy() http.HandlerFunc {
	jobs, parked := make(chan int), sync.NewCond(new(sync.Mutex))
	for range 200 {
		go func() {
			for job := range jobs {
				sha256.Sum256([]byte{byte(job)})
			}
		}()
		go func() {
			parked.L.Lock()
			parked.Wait()
		}()
	}
	go func() {
		for range time.Tick(10 * time.Millisecond) {
			jobs <- 1
		}
	}()
	holdClients(backend(awaitEvents))
	var lock sync.Mutex
	visits := 0
	return func(w http.ResponseWriter, r *http.Request) {
		lock.Lock()
		visits++
		n := visits
		lock.Unlock()
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(struct {
			Path   string
			Visits int
		}{r.URL.Path, n})
	}
}

func awaitEvents(w http.ResponseWriter, r *http.Request) {
	period, _ := time.ParseDuration(r.FormValue("after"))
	for {
		select {
		case <-time.After(period):
		case <-r.Context().Done():
			return
		}
		reply(w)
		if r.URL.Path != "/stream" {
			return
		}
		w.(http.Flusher).Flush()
	}
}

var idleConnections []net.Conn

func holdClients(url string) {
	client := pooledClient()
	for range 20 {
		c, err := net.Dial("tcp", url[len("http://"):])
		check(err)
		idleConnections = append(idleConnections, c)
		for _, target := range []string{"/poll?after=1h", "/poll?after=2s", "/stream?after=100ms"} {
			go func() {
				for {
					answer, err := client.Get(url + target)
					check(err)
					_, _ = io.Copy(io.Discard, answer.Body)
					check(answer.Body.Close())
				}
			}()
		}
	}
}

// healthyPool hands its work to enough workers to fill the cores.
func healthyPool() http.HandlerFunc {
	jobs, block := make(chan chan byte), make([]byte, 128<<10)
	for range 16 {
		go func() {
			for result := range jobs {
				result <- sha256.Sum256(block)[0]
			}
		}()
	}
	return func(w http.ResponseWriter, _ *http.Request) {
		result := make(chan byte, 1)
		jobs <- result
		<-result
		reply(w)
	}
}
