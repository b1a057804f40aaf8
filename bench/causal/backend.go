package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"time"
)

const peerName = "backend-peer"

var (
	prepareWork = &dial{function: "main.prepare", normal: 1400 * microsecond}
	digestWork  = &dial{function: "main.digest", normal: 400 * microsecond}
)

// runCaller spends half its time waiting on a backend in another process, which no experiment holds back.
func runCaller() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	peer := exec.Command(self, peerName)
	peer.Env, peer.Stderr = []string{}, os.Stderr
	lifeline, err := peer.StdinPipe()
	if err != nil {
		return err
	}
	defer lifeline.Close()
	said, err := peer.StdoutPipe()
	if err != nil {
		return err
	}
	if err := peer.Start(); err != nil {
		return err
	}
	var url string
	if _, err := fmt.Fscanln(said, &url); err != nil {
		return fmt.Errorf("the backend gave no address: %w", err)
	}
	return repeat(func(client *http.Client) error {
		x := prepare(1)
		err := fetch(client, url)
		sink.Add(digest(x))
		return err
	})
}

// runPeer is the backend. It prints its URL, and ends with its standard input.
func runPeer() error {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(2 * time.Millisecond) }))
	fmt.Println(server.URL)
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

func prepare(x uint64) uint64 {
	for range prepareWork.amount() {
		x = x*multiplier + 1
	}
	return x
}

func digest(x uint64) uint64 {
	for range digestWork.amount() {
		x = x*multiplier + 1
	}
	return x
}
