package loop

import (
	"errors"
	"math"
	"net/netip"
	"time"
)

// A Time is nanoseconds on a driver's monotonic clock. All loops of a process share one epoch.
type Time int64

// Never is later than any reading of the clock.
const Never Time = math.MaxInt64

// Add returns the time d after t, and stops at Never.
func (t Time) Add(d time.Duration) Time {
	if Time(d) > Never-t {
		return Never
	}
	return t + Time(d)
}

// Sub returns the time from earlier to t.
func (t Time) Sub(earlier Time) time.Duration { return time.Duration(t - earlier) }

var epoch = time.Now()

// Clock reads the real monotonic clock.
func Clock() Time { return Time(time.Since(epoch)) }

// ErrWouldBlock is a socket's answer when it has no input, or no room for output. An event follows.
var ErrWouldBlock = errors.New("operation would block")

// A Driver is what a loop needs from the system. Only Wake and Listen are called from other goroutines.
type Driver interface {
	Now() Time
	// Wait returns at the deadline, on Wake, or with events. These are edge-triggered, and valid until
	// the next call. hold says how long other goroutines can do without the processor.
	Wait(deadline Time, hold Hold) []Event
	// WaitBegan is when the latest Wait was called.
	WaitBegan() Time
	Wake()
	Listen(address string) (Acceptor, error)
	// Connect starts a connection, whose first event says that Established can be asked.
	Connect(to Address) (Socket, error)
	// Watch ties a Socket or an Acceptor to this driver, until it is closed.
	Watch(source Source, token Token) error
	Close()
}

// A Scheduler is a Driver that also decides when other goroutines run. Only a simulation has one: it
// lets a run with off-loop work repeat exactly from a seed.
type Scheduler interface {
	// Go takes the place of the go statement in Loop.Go.
	Go(work func())
	// Settle returns once no other goroutine is about to Post.
	Settle()
}

// A Source of events is a Socket or an Acceptor.
type Source interface {
	// Close releases the source. With reset, the peer sees an error in place of an orderly end.
	Close(reset bool)
}

// A Socket is one end of a byte stream. None of its calls block.
type Socket interface {
	Source
	Established() error
	// Read fills p if it can, so a short read means that nothing more is waiting but an end.
	Read(p []byte) (int, error)
	// Write takes what fits. With last, the socket is about to be shut, and the end may share a packet.
	Write(p []byte, last bool) (int, error)
	CloseWrite()
	// SinceSent is how long ago bytes last left for the peer.
	SinceSent() time.Duration
}

// An Acceptor is a listening socket.
type Acceptor interface {
	Source
	Accept() (Socket, netip.AddrPort, error)
	Address() netip.AddrPort
}

// An Address is where to connect: a Unix socket if its path is set, or else TCP.
type Address struct {
	TCP  netip.AddrPort
	Unix string
}

func (a Address) String() string {
	if a.Unix != "" {
		return "unix:" + a.Unix
	}
	return a.TCP.String()
}

// A Token names a slot of the loop, and which use of that slot is meant. Slot 0 is never given out.
type Token struct{ Slot, Generation int32 }

// An Event says that a source's state changed.
type Event struct {
	Token Token
	Ready Readiness
}

// Readiness is a set of things that a source can do, or that happened to it.
type Readiness uint8

// The members of a Readiness.
const (
	Readable Readiness = 1 << iota
	Writable
	Ending // the input ends, so it must be read past a short read
	Broken
)

// A NewDriver makes the driver of one loop.
type NewDriver func() (Driver, error)
