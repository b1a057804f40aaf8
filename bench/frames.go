package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fullbore-go/fullbore/internal/output/figure"
)

const (
	frameServerRole, frameClientRole = "frame-server", "frame-client"

	frameClients, frameBurst, frameBursts = 100, 1000, 20
	framePayload                          = "order=4711&amount=25"
)

func (r *rig) startFrameEcho() (*server, error) {
	return r.startFullbore(r.cores.subject, "echo", "--protocol", "frame")
}

func servingFrames(r *rig) error {
	ours, err := r.startFrameEcho()
	if err != nil {
		return err
	}
	free, err := freeAddresses(1)
	if err != nil {
		return err
	}
	usual, err := r.serve(r.cores.subject, free[0], r.role(frameServerRole, free[0])...)
	if err != nil {
		return err
	}
	driven := func(name string, s *server) contender {
		all := func(string) (int, error) { return frameClients * frameBurst * frameBursts, nil } // or else the driver fails
		return contender{name: name, driver: r.role(frameClientRole, s.address), core: r.cores.support, server: s, done: all}
	}
	return r.compare(5, driven("fullbore", ours), driven("goroutines", usual))
}

func idleFrameConnections(r *rig) error {
	s, err := r.startFrameEcho()
	if err != nil {
		return err
	}
	submit, ack := frameBytes(1)
	each, _, err := r.idleCost(s, new(net.Dialer), 500, 8000, func(c net.Conn) error {
		_ = c.SetDeadline(time.Now().Add(5 * time.Second))
		_, _ = c.Write(submit) // a failure shows in the reply
		return expectBytes(c, ack, 1)
	})
	if err == nil {
		r.noteUnder("resident memory for a connection", each, 2<<10, figure.Bytes)
	}
	return err
}

// frameBytes are n Submits, and what must come back.
func frameBytes(n int) (submits, acks []byte) {
	for id := 1; id <= n; id++ {
		submits = binary.BigEndian.AppendUint32(submits, uint32(13+len(framePayload)))
		submits = fmt.Appendf(submits, "%c%08d%s", 2, id, framePayload)
		acks = append(fmt.Appendf(append(acks, 0, 0, 0, 14, 0x81), "%08d", id), 0)
	}
	return submits, acks
}

func expectBytes(r io.Reader, want []byte, times int) error {
	got := make([]byte, len(want))
	for range times {
		if _, err := io.ReadFull(r, got); err != nil {
			return err
		}
		if !bytes.Equal(got, want) {
			return errors.New("an acknowledgement is wrong")
		}
	}
	return nil
}

// driveFrames writes without waiting on each connection, and checks every byte that comes back.
func driveFrames(args []string) error {
	submits, acks := frameBytes(frameBurst)
	var clients errgroup.Group
	for range frameClients {
		c, err := net.Dial("tcp", args[0])
		if err != nil {
			return err
		}
		clients.Go(func() error { return expectBytes(c, acks, frameBursts) })
		clients.Go(func() error {
			for range frameBursts {
				if _, err := c.Write(submits); err != nil {
					return err
				}
			}
			return c.(*net.TCPConn).CloseWrite()
		})
	}
	return clients.Wait()
}

// serveFramesConventionally is the server that a careful Go programmer writes first: a goroutine for
// each connection, buffers both ways, a slice for each message, and shared counters for its metrics.
func serveFramesConventionally(args []string) error {
	listener, err := net.Listen("tcp", args[0])
	if err != nil {
		return err
	}
	var requests, replies atomic.Uint64
	for {
		c, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer c.Close()
			stream := bufio.NewReadWriter(bufio.NewReader(c), bufio.NewWriter(c))
			defer stream.Flush()
			for body, err := readPacket(stream); err == nil; body, err = readPacket(stream) {
				requests.Add(1)
				if writePacket(stream, bytes.Join([][]byte{{0x81}, body[1:9], {0}}, nil)) != nil {
					return
				}
				replies.Add(1)
				if stream.Reader.Buffered() == 0 {
					_ = stream.Flush() // the next write would fail too
				}
			}
		}()
	}
}

func readPacket(r io.Reader) ([]byte, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size < 13 || size > 1<<20 {
		return nil, errors.New("bad length")
	}
	body := make([]byte, size-4)
	_, err := io.ReadFull(r, body)
	return body, err
}

func writePacket(w io.Writer, body []byte) error {
	if err := binary.Write(w, binary.BigEndian, uint32(4+len(body))); err != nil {
		return err
	}
	_, err := w.Write(body)
	return err
}
