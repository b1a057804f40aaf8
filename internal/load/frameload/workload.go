// Package frameload sends a load run's requests over framed TCP, and judges the replies.
package frameload

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	"github.com/fullbore-go/fullbore/internal/load/generator"
	"github.com/fullbore-go/fullbore/internal/load/httpload"
	"github.com/fullbore-go/fullbore/internal/load/vary"
)

// maxStatuses bounds the statuses that a run tells apart, since a wrong layout makes them random.
const maxStatuses = 512

var errBody = errors.New("the payload lacks the text of --expect-body")

// A Workload is one request, perhaps with a varied payload, and a generator.Protocol.
type Workload struct {
	Site    httpload.Origin
	Layout  *frame.Layout
	Payload *vary.Template
	// Credential, unless empty, is what each connection logs in with.
	Credential string
	// Statuses count as a success; with none, 0 does. The payload must also hold ExpectBody.
	Statuses   []uint64
	ExpectBody []byte
}

// Attach returns the function that makes the clients of one loop.
func (w *Workload) Attach(l *loop.Loop) func(*generator.Lane) generator.Client {
	shared := &local{Workload: w, conns: conn.NewLocal(l), payload: w.Payload.Append(nil, 0), names: map[uint64]string{}}
	return func(lane *generator.Lane) generator.Client { return &client{local: shared, lane: lane} }
}

// A local is what the clients of one loop share.
type local struct {
	*Workload
	conns   *conn.Local
	slots   []slot // by the slot of their call
	payload []byte
	names   map[uint64]string
}

// A slot is a call that has not finished. Its generation outdates the tickets of former ones.
type slot struct {
	call       *generator.Call
	connection *connection // nil while it waits for one
	sent       loop.Time
	generation uint32 // always odd, so that it is not 0 even after it wraps around
}

// A ticket names one use of a slot. The zero ticket, which stands for a log-in, names none.
type ticket struct {
	slot       int32
	generation uint32
}

// live reports whether the ticket's call has yet to finish.
func (l *local) live(t ticket) bool {
	return t.generation != 0 && l.slots[t.slot].generation == t.generation
}

// release outdates a slot's ticket, and returns its call.
func (l *local) release(index int32) *generator.Call {
	s := &l.slots[index]
	s.generation += 2
	return s.call
}

func (l *local) render(number uint64) ([]byte, error) {
	if !l.Payload.Varies() {
		return l.payload, nil
	}
	l.payload = l.Payload.Append(l.payload[:0], number)
	return l.payload, Fits(l.Layout, len(l.payload))
}

// Fits refuses a payload that the layout's length field cannot describe.
func Fits(layout *frame.Layout, payload int) error {
	maxPayload := layout.MaxSize() - layout.RequestHeader
	if payload > maxPayload {
		return fmt.Errorf("it has %d bytes, and the layout's length field allows %d", payload, maxPayload)
	}
	return nil
}

func (l *local) judge(status uint64, payload []byte) (o generator.Outcome) {
	o.Status = "0"
	o.Failed = status != frame.Success
	if o.Failed {
		o.Status = l.nameOf(status)
	}
	if len(l.Statuses) > 0 {
		o.Failed = !slices.Contains(l.Statuses, status)
	}
	if len(l.ExpectBody) > 0 && !o.Failed && !bytes.Contains(payload, l.ExpectBody) {
		o.Failed = true
		o.Cause = "unexpected_body"
		o.Err = errBody
	}
	return o
}

func (l *local) nameOf(status uint64) string {
	name, known := l.names[status]
	if !known {
		if len(l.names) == maxStatuses {
			return "other"
		}
		name = strconv.FormatUint(status, 10)
		l.names[status] = name
	}
	return name
}
