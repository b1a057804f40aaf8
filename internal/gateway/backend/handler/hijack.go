package handler

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

// Hijack gives a handler the tunnel of an upgrade, such as a WebSocket. The socket itself stays on
// its loop, so other requests cannot be hijacked.
func (w *responseWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	switch {
	case w.tunnel != nil:
		return nil, nil, http.ErrHijacked
	case !w.call.request.offersUpgrade || w.finished || w.head.Status != 0 && w.head.Status != http.StatusSwitchingProtocols:
		return nil, nil, fmt.Errorf("only an upgrade can be hijacked: %w", http.ErrNotSupported)
	}
	theirs, ours := net.Pipe()
	w.tunnel = make(chan struct{})
	go func() {
		defer close(w.tunnel)
		defer ours.Close()
		defer context.AfterFunc(w.call.ctx, func() { _ = ours.Close() })()
		w.relay(ours)
	}()
	c := hijacked{theirs, net.TCPAddrFromAddrPort(w.call.peer.Address)}
	return c, bufio.NewReadWriter(bufio.NewReader(c), bufio.NewWriter(c)), nil
}

type hijacked struct {
	net.Conn
	remote net.Addr
}

func (c hijacked) RemoteAddr() net.Addr { return c.remote }

// relay joins the handler's end of the pipe to the exchange. Some libraries call WriteHeader before
// they hijack, and others write the head to the connection themselves.
func (w *responseWriter) relay(pipe net.Conn) {
	var output io.Reader = pipe
	if w.head.Status == 0 {
		written := bufio.NewReader(pipe)
		reply, err := http.ReadResponse(written, nil)
		if err != nil || reply.StatusCode < 200 && reply.StatusCode != http.StatusSwitchingProtocols {
			w.err = errGone
			return
		}
		output = reply.Body
		if reply.StatusCode == http.StatusSwitchingProtocols {
			output = written
		}
		defer reply.Body.Close()
		w.head.fill(reply.StatusCode, reply.Header)
	}
	err := w.flush()
	if err == nil && w.head.Status == http.StatusSwitchingProtocols {
		go func() {
			_, _ = io.Copy(pipe, &w.call.body) // however it ends, the handler reads EOF
			_ = pipe.Close()
		}()
	}
	for buf := make([]byte, loop.HighWater/4); w.err == nil; {
		n, err := output.Read(buf)
		w.filling.data = append(w.filling.data, buf[:n]...)
		flushErr := w.flush()
		if flushErr != nil || err != nil {
			return
		}
	}
}
