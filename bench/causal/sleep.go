package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"time"
)

var (
	authorizeWork = &dial{function: "main.authorize", normal: 300 * microsecond}
	renderWork    = &dial{function: "main.render", normal: 1200 * microsecond}
)

// runSleep has net/http's server and its clients in one process, and a handler that mostly waits.
func runSleep() error {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		x := authorize(1)
		time.Sleep(2 * time.Millisecond)
		fmt.Fprintln(w, render(x))
	}))
	return repeat(func(client *http.Client) error { return fetch(client, server.URL) })
}

// repeat makes calls from each of -clients, until one fails.
func repeat(call func(*http.Client) error) error {
	failed := make(chan error)
	for range *clients {
		go func() {
			for client := (&http.Client{Transport: new(http.Transport)}); ; progress() {
				if err := call(client); err != nil {
					failed <- err
				}
			}
		}()
	}
	return <-failed
}

func fetch(client *http.Client, url string) error {
	reply, err := client.Get(url)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	_, err = io.Copy(io.Discard, reply.Body)
	return err
}

func authorize(x uint64) uint64 {
	for range authorizeWork.amount() {
		x = x*multiplier + 1
	}
	return x
}

func render(x uint64) uint64 {
	for range renderWork.amount() {
		x = x*multiplier + 1
	}
	return x
}
