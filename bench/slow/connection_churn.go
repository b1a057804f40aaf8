package main

import (
	"io"
	"net"
	"net/http"
	"time"
)

func defaultTransport() http.HandlerFunc {
	url := backend(func(w http.ResponseWriter, _ *http.Request) { reply(w) })
	client := either(http.DefaultClient, pooledClient())
	return func(w http.ResponseWriter, _ *http.Request) {
		answer, err := client.Get(url) // the fault
		relay(w, answer, err)
	}
}

func pooledClient() *http.Client {
	return &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 512}}
}

func relay(w http.ResponseWriter, answer *http.Response, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer answer.Body.Close()
	_, _ = io.Copy(io.Discard, answer.Body)
	reply(w)
}

// dialEachTime sends a line to a collector every millisecond.
func dialEachTime() {
	collector, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	go func() {
		for {
			c, err := collector.Accept()
			check(err)
			go func() {
				defer c.Close()
				_, _ = io.Copy(io.Discard, c)
			}()
		}
	}()
	go func() {
		var c net.Conn
		for range time.Tick(time.Millisecond) {
			if c == nil {
				c, err = net.Dial("tcp", collector.Addr().String()) // the fault
				check(err)
			}
			reply(c)
			if !*fixed {
				check(c.Close())
				c = nil
			}
		}
	}()
}
