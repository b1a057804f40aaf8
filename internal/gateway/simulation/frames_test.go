package simulation

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/testkit/frametest"
)

const notSent, outcomeUnknown = 0xFE, 0xFF

// A framing is a scenario in frames, balanced one by one or passed through a tunnel.
type framing struct {
	scenario
	dialect  *frametest.Dialect
	protocol config.Protocol
	parcels  []*parcel
	clients  []*framePeer
	ports    int
}

// A parcel is one request, whose payload starts with its number.
type parcel struct {
	payload   string
	status    uint32 // what a server says to it
	processed int
	reply     *frametest.Message
}

// A framePeer is a client's or a server's end of a connection.
type framePeer struct {
	*framing
	sock              *loop.Conn
	onMessage         func(frametest.Message)
	onOpen, onEOF     func()
	over, expectsMore bool
}

func (p *framePeer) OnData(data []byte) (used int) {
	for in := bytes.NewReader(data); ; used = len(data) - in.Len() {
		m, err := p.dialect.Decode(in)
		if err != nil {
			if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
				p.failf("a peer got %v", err)
			}
			return used
		}
		p.onMessage(m)
	}
}

func (p *framePeer) OnOpen()       { p.onOpen() }
func (p *framePeer) OnEOF()        { p.onEOF() }
func (p *framePeer) OnDrain()      {}
func (p *framePeer) OnTimeout()    { p.sock.Resume() }
func (p *framePeer) OnClose(error) { p.over = true }

func (p *framePeer) close() {
	p.over = true
	p.sock.Close()
}

// serve answers at once, after delays that change the order, or when a buffer has filled.
func (f *framing) serve(sock *loop.Conn, delay time.Duration, hoards bool) {
	p := &framePeer{framing: f, sock: sock}
	var held []byte
	var owed int
	var ended bool
	flush := func() {
		if last := ended && owed == 0; last || !hoards || len(held) >= 4096 {
			sock.Write(held)
			held = nil
			if last {
				p.close()
			}
		}
	}
	p.onEOF = func() { ended = true; flush() }
	p.onMessage = func(m frametest.Message) {
		if m.Command == f.dialect.Submit {
			number, _, _ := strings.Cut(m.Payload, " ")
			n, err := strconv.Atoi(number)
			if err != nil || n >= len(f.parcels) || f.parcels[n].payload != m.Payload {
				f.failf("a server got %.40q, which nobody sent", m.Payload)
				return
			}
			f.parcels[n].processed++
			m.Status = f.parcels[n].status
		}
		answer := func() { owed, held = owed-1, append(held, f.dialect.Encode(f.dialect.Answer(m))...); flush() }
		owed++
		switch {
		case f.weather >= foggy && !f.dialect.Ordered && f.protocol == config.Frame && f.chance(0.01):
			owed--
		case delay > 0 && !f.dialect.Ordered:
			f.after(f.upTo(delay), answer)
		default:
			answer()
		}
	}
	sock.Handle(p)
}

func (f *framing) drawServers(layout string) {
	scheme := string(f.protocol)
	for range 1 + f.Rand.IntN(3) {
		address, delay, hoards := f.addAddress(scheme), oneOf(f.world, 0, 20*time.Millisecond), f.chance(0.3)
		if _, err := f.Group.Listen(address.String(), func(c *loop.Conn) { f.serve(c, delay, hoards) }); err != nil {
			f.t.Fatal(err)
		}
		f.ports++
		for range f.Rand.IntN(1 + 3*min(int(f.weather), 1)) {
			f.after(f.upTo(span), func() { f.Crash(address) })
		}
	}
	if f.chance(0.3) {
		f.addAddress(scheme)
	}
	listener := &f.config.Listen[0]
	listener.Protocol = f.protocol
	listener.Upstream = scheme
	listener.Timeouts.Head = time.Minute
	f.config.Routes = nil
	f.tune(scheme, func(u *config.Upstream) {
		u.Balance = oneOf(f.world, config.LeastRequests, config.RoundRobin, config.Hash)
		u.Connections.MaxAge = oneOf(f.world, 0, 40*time.Millisecond)
		u.Timeouts.StreamIdle = callLimit / 2
		if f.weather >= foggy {
			u.Timeouts.Response = f.upTo(3 * time.Second)
		}
		if f.protocol == config.Frame {
			u.Layout, u.Credential = layout, oneOf(f.world, "", "secret")
			u.StallTimeout = oneOf(f.world, time.Second, 10*time.Millisecond) // some servers hoard their replies
			u.MaxReplySize = oneOf(f.world, 64<<10, 4<<20+u.MaxReplySize)     // the second leaves a client a window of 4
			listener.Auth.None = true
		}
	})
}

// startFrameClient uses the same ids as every other, and ends its output after the last request.
func (f *framing) startFrameClient(to netip.AddrPort) {
	p := &framePeer{framing: f}
	mine, answered := make([]*parcel, 1+f.Rand.IntN(oneOf(f.world, 5, 400))), 0
	for i := range mine {
		padding := strings.Repeat("x", f.Rand.IntN(oneOf(f.world, 1, 20, 20, min(3000, 10*max(f.Faults.Window, 1)))))
		mine[i] = &parcel{payload: fmt.Sprint(len(f.parcels), " ", padding), status: uint32(f.Rand.IntN(3))}
		f.parcels = append(f.parcels, mine[i])
	}
	pause := oneOf(f.world, time.Microsecond, time.Millisecond)
	var send func(from int)
	send = func(from int) {
		end := min(len(mine), from+1+f.Rand.IntN(50))
		for id := from; id < end; id++ {
			p.sock.Write(f.dialect.Encode(frametest.Message{Command: f.dialect.Submit, ID: uint32(id), Payload: mine[id].payload}))
		}
		if end < len(mine) {
			f.after(f.upTo(pause), func() { send(end) })
		} else {
			p.sock.CloseWrite()
		}
	}
	p.onOpen = func() { send(0) }
	p.onEOF = p.close
	p.expectsMore = true
	p.onMessage = func(m frametest.Message) {
		if f.dialect.Ordered {
			m.ID = uint32(answered)
		}
		if int(m.ID) >= len(mine) || mine[m.ID].reply != nil || m.Command != f.dialect.ReplyTo(f.dialect.Submit) {
			f.failf("a client got %+.40v unasked", m)
			return
		}
		answered++
		mine[m.ID].reply, p.expectsMore = &m, answered < len(mine)
		if f.chance(0.02) {
			p.sock.Pause()
			p.sock.SetTimeout(f.upTo(50 * time.Millisecond))
		}
	}
	p.sock = f.Loop.Dial(loop.Address{TCP: to}, p)
	f.clients = append(f.clients, p)
}

func (f *framing) reloadServers() {
	f.tune(string(f.protocol), func(u *config.Upstream) {
		if f.chance(0.5) {
			u.Servers = u.Servers[:1]
		} else {
			u.Timeouts.Connect = 5*time.Second + f.upTo(time.Second) // which replaces every frame connection
		}
	})
	if err := f.gateway.Reload(func() (*config.Config, error) { return &f.config, nil }); err != nil {
		f.failf("reload: %v", err)
	}
}

// judge holds in any weather: no request is processed twice, and no reply says what is not so.
func (f *framing) judge() {
	for i, p := range f.parcels {
		switch r := p.reply; {
		case p.processed > 1:
			f.failf("request %d was processed %d times", i, p.processed)
		case f.weather != fair && (r == nil || r.Status == outcomeUnknown || r.Status == notSent && p.processed == 0):
		case r == nil || p.processed == 0 || r.Status != p.status || f.dialect.Payloads && r.Payload != p.payload:
			f.failf("request %d, processed %d times, got %+.40v", i, p.processed, r)
		}
	}
	clientsAreSafe := f.Faults.Reset == 0 && f.Faults.Cut == 0 && f.protocol == config.Frame
	for i, c := range f.clients {
		if !c.over || clientsAreSafe && c.expectsMore {
			f.failf("client %d: over %v, and still owed replies %v", i, c.over, c.expectsMore)
		}
	}
}

func TestFrameSeeds(t *testing.T) {
	layouts := map[*frametest.Dialect]string{}
	for _, d := range frametest.All {
		layouts[d] = d.LayoutFile(t)
	}
	first, last := uint64(1), numberFromEnv(t, "FULLBORE_SEEDS", 300)
	if seed := numberFromEnv(t, "FULLBORE_SEED", 0); seed > 0 {
		first, last = seed, seed
	}
	outcomes := map[uint32]int{}
	for seed := first; seed <= last && !t.Failed(); seed++ {
		w := newWorld(t, seed)
		f := &framing{scenario: scenario{w, weather(seed % uint64(weathers))}, dialect: oneOf(w, frametest.All...)}
		f.protocol = oneOf(w, config.Frame, config.Frame, config.Frame, config.TCP)
		f.drawNetwork()
		f.drawServers(layouts[f.dialect])
		w.startGateway()
		for range w.Rand.IntN(3) {
			w.after(w.upTo(span), f.reloadServers)
		}
		for range 1 + w.Rand.IntN(5) {
			w.after(w.upTo(span), func() { f.startFrameClient(gatewayAddress) })
		}
		w.servers = make([]*server, f.ports) // finish counts their listeners
		w.finish(6 * callLimit)
		f.judge()
		for _, p := range f.parcels {
			if p.reply != nil {
				outcomes[p.reply.Status]++
			}
		}
		w.gateway.Close()
	}
	t.Logf("replies by status: %v", outcomes)
}
