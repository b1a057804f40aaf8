package main

import (
	"bufio"
	"io"
	"net"
	"slices"
)

func buffered(conn net.Conn) *bufio.ReadWriter {
	out := bufio.NewWriter(conn)
	in := bufio.NewReaderSize(flushFirst{conn, out}, 64<<10)
	return bufio.NewReadWriter(in, out)
}

// flushFirst sends the replies that have gathered before it waits for more requests.
type flushFirst struct {
	in  io.Reader
	out *bufio.Writer
}

func (f flushFirst) Read(p []byte) (int, error) {
	if err := f.out.Flush(); err != nil {
		return 0, err
	}
	return f.in.Read(p)
}

func answerInPlace(stream io.ReadWriter) error {
	length, ack := make([]byte, lengthSize), make([]byte, ackSize)
	var body []byte
	for {
		if _, err := io.ReadFull(stream, length); err != nil {
			return err
		}
		size, err := bodySize(length)
		if err != nil {
			return err
		}
		body = slices.Grow(body[:0], size)[:size]
		if _, err := io.ReadFull(stream, body); err != nil {
			return err
		}
		if err := acknowledge(ack, body); err != nil {
			return err
		}
		if _, err := stream.Write(ack); err != nil {
			return err
		}
	}
}
