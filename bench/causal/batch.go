package main

import (
	"bufio"
	"crypto/sha512"
	"encoding/hex"
	"io"
	"net"
)

var (
	parseWork = &dial{function: "main.parse", normal: 40}
	sealWork  = &dial{function: "main.seal", normal: 200}
)

const messageSize, inFlight = 1 << 10, 6

// runBatch is a TCP service with a client that keeps some requests in flight. One goroutine parses them. Another
// takes all replies that are ready, and seals and writes them as one batch, so a slower seal makes larger batches.
func runBatch() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return err
	}
	server, err := listener.Accept()
	if err != nil {
		return err
	}
	replies, ended := make(chan [messageSize]byte, inFlight), make(chan error)
	go func() { ended <- readRequests(server, replies) }()
	go func() { ended <- writeBatches(server, replies) }()
	go func() { ended <- ask(client) }()
	return <-ended
}

func ask(c net.Conn) error {
	_, err := c.Write(make([]byte, inFlight*messageSize))
	for in, message := bufio.NewReader(c), make([]byte, messageSize); err == nil; progress() {
		_, err = io.ReadFull(in, message)
		if err == nil {
			_, err = c.Write(message)
		}
	}
	return err
}

func readRequests(c net.Conn, replies chan<- [messageSize]byte) error {
	var message [messageSize]byte
	for in := bufio.NewReader(c); ; replies <- message {
		if _, err := io.ReadFull(in, message[:]); err != nil {
			return err
		}
		if err := parse(message[:]); err != nil {
			return err
		}
	}
}

func writeBatches(c net.Conn, replies <-chan [messageSize]byte) (err error) {
	for batch := []byte{}; err == nil; batch = batch[:0] {
		for more := true; more; more = len(replies) > 0 {
			reply := <-replies
			batch = append(batch, reply[:]...)
		}
		seal(batch)
		_, err = c.Write(batch)
	}
	return err
}

func parse(message []byte) (err error) {
	var text [2 * messageSize]byte
	for range parseWork.amount() {
		hex.Encode(text[:], message)
		_, err = hex.Decode(message, text[:])
		if err != nil {
			break
		}
	}
	return err
}

// seal costs the same for a batch of any size.
func seal(batch []byte) {
	for range sealWork.amount() {
		sum := sha512.Sum512(batch[:messageSize/2])
		copy(batch, sum[:])
	}
}
