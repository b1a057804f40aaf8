package simulation

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

// A tape is a connection that keeps all that it is sent, until its end.
type tape struct {
	sock  *loop.Conn
	input []byte
	ended func(orderly bool)
}

func (w *world) dialTape(output []byte, ended func(orderly bool)) *tape {
	t := &tape{ended: ended}
	t.sock = w.Loop.Dial(loop.Address{TCP: gatewayAddress}, t)
	t.sock.Write(output)
	return t
}

func (t *tape) OnData(p []byte) int { t.input = append(t.input, p...); return len(p) }
func (t *tape) OnEOF()              { t.sock.Close(); t.ended(true) }
func (t *tape) OnClose(error)       { t.ended(false) }
func (*tape) OnOpen()               {}
func (*tape) OnDrain()              {}
func (*tape) OnTimeout()            {}

// An ending is how a pipeline's last request says that it is the last.
type ending int

const (
	saysClose ending = iota
	halfCloses
	isHTTP10
	upgrades
)

// startPipeliner sends all its calls at once, and has net/http read what comes back, so that neither
// direction leans on the codec that is under test.
func (w *world) startPipeliner(last ending, calls ...*call) {
	if last == upgrades && calls[len(calls)-1].route.backend != upstreamBackend {
		last = halfCloses
	}
	var out bytes.Buffer
	for i, c := range calls {
		w.note("call %d begins in a pipeline with ending %d", c.id, last)
		c.began, c.expects = w.Loop.Now(), false
		if i < len(calls)-1 {
			writeRequest(&out, c, halfCloses)
		} else {
			writeRequest(&out, c, last)
		}
	}
	var t *tape
	t = w.dialTape(out.Bytes(), func(orderly bool) {
		in := bufio.NewReader(bytes.NewReader(t.input))
		closed := false
		for _, c := range calls {
			c.skipped = closed
			closed = w.readReply(in, c, orderly) || closed
			w.conclude(c)
		}
	})
	if last == halfCloses || last == upgrades {
		t.sock.CloseWrite()
	}
}

func writeRequest(out *bytes.Buffer, c *call, end ending) {
	version, content := "1.1", c.request.content
	if end == isHTTP10 {
		version, c.request.declared = "1.0", true
	}
	fmt.Fprintf(out, "%s %s HTTP/%s\r\nHost: gateway\r\n%s: %d\r\n", c.method, c.target(), version, callField, c.id)
	for _, name := range slices.Sorted(maps.Keys(c.header)) {
		fmt.Fprintf(out, "%s: %s\r\n", name, c.header[name])
	}
	if end == saysClose {
		out.WriteString("Connection: close\r\n")
	}
	switch {
	case end == upgrades:
		c.tunnel = true
		c.declines = false
		c.reply.declared = false
		c.reply.trailers = false
		fmt.Fprintf(out, "Connection: upgrade\r\nUpgrade: noise\r\n\r\n%s", content)
	case c.request.declared:
		fmt.Fprintf(out, "Content-Length: %d\r\n\r\n%s", len(content), content)
	default:
		out.WriteString("Transfer-Encoding: chunked\r\n\r\n")
		for chunk := range slices.Chunk(content, max(c.request.piece, 50)) {
			fmt.Fprintf(out, "%x\r\n%s\r\n", len(chunk), chunk)
		}
		fmt.Fprintf(out, "0\r\n%s: %d\r\n\r\n", callField, c.id)
	}
}

// readReply reports whether the reply says that it is its connection's last.
func (w *world) readReply(in *bufio.Reader, c *call, orderly bool) (closes bool) {
	reply, err := http.ReadResponse(in, nil)
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	if !w.checkReply(c, reply.StatusCode, reply.Header.Get) {
		_, err = io.Copy(io.Discard, reply.Body)
		c.whole = err == nil
		return reply.Close
	}
	var source io.Reader = reply.Body
	switch {
	case reply.StatusCode == http.StatusSwitchingProtocols:
		source = in
	case reply.StatusCode < http.StatusOK:
		return w.readReply(in, c, orderly)
	}
	content, err := io.ReadAll(source)
	// Only the connection can end a body with no framing, and a cut on the way looks like that end.
	framed := !c.tunnel && (reply.ContentLength >= 0 || len(reply.TransferEncoding) > 0)
	c.whole = err == nil && (framed || orderly && w.Faults.Cut == 0)
	if c.encoding != "" {
		w.checkEncoded(c, content)
	} else {
		w.checkPiece(c, &c.reply, 0, content, c.whole)
	}
	return reply.Close
}
