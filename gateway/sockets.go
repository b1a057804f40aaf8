package gateway

import (
	"net"

	running "github.com/fullbore-go/fullbore/internal/gateway"
)

// A Socket is a listening socket that comes from another process, or goes to one. In [StartWithSockets] it
// serves the listener, or the admin port, that has its Address or the address to which it is bound.
type Socket struct {
	Listener *net.TCPListener
	// Name is that of its listener, or "admin".
	Name string
	// Address is as the Config of the gateway that opened the socket spelled it. It is empty for a socket
	// from a service manager, such as systemd. That kind also matches by Name, and a start or a reload
	// that would leave it unserved fails.
	Address string
}

func toInternalSocket(in *Socket, out *running.Socket) { *out = running.Socket(*in) }
func toPublicSocket(in *running.Socket, out *Socket)   { *out = Socket(*in) }

// Sockets returns new handles on the socket of each port, for another gateway to start with. The caller
// closes them. To pass one to a process, use its SyscallConn: a descriptor from File can make the socket
// block, which stops the gateway. Windows does not support this.
func (g *Gateway) Sockets() ([]Socket, error) {
	sockets, err := g.running.Sockets()
	return convertSlice(sockets, toPublicSocket), err
}

// HandOver leaves new connections to the gateway that was started with the [Gateway.Sockets], and begins
// to drain. Call [Gateway.Shutdown] next: it then has no delay, and /readyz does not fail.
func (g *Gateway) HandOver() { g.running.HandOver() }
