package main

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"net/http"
)

func serveFrames(l net.Listener) {
	go func() {
		for {
			c, err := l.Accept()
			check(err)
			go acknowledge(c)
		}
	}()
}

// acknowledge answers each frame of the default layout.
func acknowledge(c net.Conn) {
	defer c.Close()
	in, out := bufio.NewReader(c), bufio.NewWriter(c)
	from, to := either[io.Reader](c, in), either[io.Writer](c, out)
	frame, ack := make([]byte, 4096), []byte("\x00\x00\x00\x0e\x81........\x00")
	for {
		if _, err := io.ReadFull(from, frame[:4]); err != nil {
			return
		}
		length := binary.BigEndian.Uint32(frame)
		if length < 13 || length > uint32(len(frame)) {
			return
		}
		if _, err := io.ReadFull(from, frame[4:length]); err != nil {
			return
		}
		copy(ack[5:13], frame[5:])
		_, err := to.Write(ack) // the fault
		if err != nil || in.Buffered() == 0 && out.Flush() != nil {
			return
		}
	}
}

func flushEachRow() http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for range 50 {
			reply(w)
			if !*fixed {
				w.(http.Flusher).Flush() // the fault
			}
		}
	}
}
