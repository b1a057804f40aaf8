package loop

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A descriptor is a non-blocking socket. Its calls are raw, since none can block and telling the
// scheduler would only cost time. The receivers are pointers so that an interface reaches them with
// no wrapper: after a system call, each return on the way back is mispredicted.
type descriptor int32

func syscallError(call string, errno syscall.Errno) error {
	switch errno {
	case 0:
		return nil
	case unix.EAGAIN:
		return ErrWouldBlock
	}
	return os.NewSyscallError(call, errno)
}

// Read uses recvfrom, and Write sendto, to bypass the file layer's checks.
func (d *descriptor) Read(p []byte) (int, error) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, uintptr(*d), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), 0, 0, 0)
	return readResult("read", n, errno)
}

func readResult(call string, n uintptr, errno syscall.Errno) (int, error) {
	switch {
	case errno != 0:
		return 0, syscallError(call, errno)
	case n == 0:
		return 0, io.EOF
	}
	return int(n), nil
}

func (d *descriptor) Write(p []byte, last bool) (int, error) {
	flags := uintptr(unix.MSG_NOSIGNAL)
	if last {
		flags |= unix.MSG_MORE
	}
	n, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, uintptr(*d), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), flags, 0, 0)
	if errno != 0 {
		return 0, syscallError("write", errno)
	}
	return int(n), nil
}

func (d *descriptor) Established() error {
	errno, err := unix.GetsockoptInt(int(*d), unix.SOL_SOCKET, unix.SO_ERROR)
	if err != nil {
		return err
	}
	return syscallError("connect", syscall.Errno(errno))
}

func (d *descriptor) CloseWrite() {
	_, _, _ = syscall.RawSyscall(unix.SYS_SHUTDOWN, uintptr(*d), unix.SHUT_WR, 0)
}

func (d *descriptor) Close(reset bool) {
	if reset {
		_ = unix.SetsockoptLinger(int(*d), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	}
	_, _, _ = syscall.RawSyscall(unix.SYS_CLOSE, uintptr(*d), 0, 0)
}

func (d *descriptor) SinceSent() time.Duration {
	info, err := unix.GetsockoptTCPInfo(int(*d), unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return time.Duration(Never)
	}
	return time.Duration(info.Last_data_sent) * time.Millisecond
}

func (d *descriptor) Local() netip.AddrPort {
	var raw unix.RawSockaddrInet6
	size := uint32(unsafe.Sizeof(raw))
	_, _, _ = syscall.RawSyscall(unix.SYS_GETSOCKNAME, uintptr(*d), uintptr(unsafe.Pointer(&raw)), uintptr(unsafe.Pointer(&size)))
	return peerAddress(&raw)
}

// kernelSinceSent is SinceSent for the portable driver, whose blocked write Linux wakes only when a
// third of the socket's buffer is free.
func kernelSinceSent(conn net.Conn) time.Duration {
	since := time.Duration(Never)
	if tcp, ok := conn.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { since = new(descriptor(fd)).SinceSent() })
		}
	}
	return since
}

func (e *epoll) Connect(to Address) (Socket, error) {
	family, address, err := socketAddress(to)
	if err != nil {
		return nil, err
	}
	const kind = unix.SOCK_STREAM | unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC
	fd, err := unix.Socket(family, kind, 0)
	if err == nil {
		e.spares.refill(e.waker)
	}
	for errors.Is(err, unix.EMFILE) && len(e.spares) > 0 { // repeated, since another loop may take what was freed
		e.spares.closeOne()
		fd, err = unix.Socket(family, kind, 0)
	}
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	if family != unix.AF_UNIX {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	}
	if err := unix.Connect(fd, address); err != nil && !errors.Is(err, unix.EINPROGRESS) {
		new(descriptor(fd)).Close(false)
		return nil, os.NewSyscallError("connect", err)
	}
	return new(descriptor(fd)), nil
}

func socketAddress(to Address) (family int, address unix.Sockaddr, err error) {
	ip, port := to.TCP.Addr().Unmap(), int(to.TCP.Port())
	switch {
	case to.Unix != "":
		return unix.AF_UNIX, &unix.SockaddrUnix{Name: to.Unix}, nil
	case ip.Is4():
		return unix.AF_INET, &unix.SockaddrInet4{Addr: ip.As4(), Port: port}, nil
	}
	v6 := &unix.SockaddrInet6{Addr: ip.As16(), Port: port}
	if ip.Zone() != "" {
		device, err := net.InterfaceByName(ip.Zone())
		if err != nil {
			return 0, nil, err
		}
		v6.ZoneId = uint32(device.Index)
	}
	return unix.AF_INET6, v6, nil
}

// spares are descriptors held back from accepting, so that when all others are taken the clients
// that are already in can still reach a server.
type spares []int

func (s *spares) refill(original int) {
	const wanted = 4
	for len(*s) < wanted {
		fd, err := unix.FcntlInt(uintptr(original), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return
		}
		*s = append(*s, fd)
	}
}

func (s *spares) closeOne() {
	last := len(*s) - 1
	_ = unix.Close((*s)[last])
	*s = (*s)[:last]
}

type acceptor struct {
	descriptor
	driver  *epoll
	address netip.AddrPort
}

// Listen lets package net choose the family and the backlog, and then takes the socket from its poller.
func (e *epoll) Listen(address string) (Acceptor, error) {
	listener, err := listenTCP(address)
	if err != nil {
		return nil, err
	}
	return e.acceptOn(listener)
}

func (e *epoll) acceptOn(listener *net.TCPListener) (Acceptor, error) {
	defer listener.Close()
	raw, err := listener.SyscallConn()
	if err != nil {
		return nil, err
	}
	var fd int
	var dupErr error
	err = raw.Control(func(original uintptr) { fd, dupErr = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	err = errors.Join(err, dupErr)
	if err != nil {
		return nil, err
	}
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1) // inherited by each connection
	return &acceptor{descriptor(fd), e, addrPort(listener.Addr())}, nil
}

func (a *acceptor) Address() netip.AddrPort { return a.address }

func (a *acceptor) duplicate() (*net.TCPListener, error) { return duplicateFD(uintptr(a.descriptor)) }

// Close leaves the epoll set first, which closing alone does not do while another process has the socket.
func (a *acceptor) Close(reset bool) {
	_ = epollControl(a.driver.set, unix.EPOLL_CTL_DEL, int(a.descriptor), 0, Token{})
	a.descriptor.Close(reset)
}

func (a *acceptor) Accept() (Socket, netip.AddrPort, error) {
	a.driver.spares.refill(a.driver.waker)
	for {
		var raw unix.RawSockaddrInet6
		size := uint32(unsafe.Sizeof(raw))
		fd, _, errno := syscall.RawSyscall6(unix.SYS_ACCEPT4, uintptr(a.descriptor),
			uintptr(unsafe.Pointer(&raw)), uintptr(unsafe.Pointer(&size)), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0)
		switch errno {
		case 0:
			return new(descriptor(fd)), peerAddress(&raw), nil
		case unix.ECONNABORTED, unix.EINTR:
		default:
			return nil, netip.AddrPort{}, syscallError("accept", errno)
		}
	}
}

func peerAddress(raw *unix.RawSockaddrInet6) netip.AddrPort {
	port := (*[2]byte)(unsafe.Pointer(&raw.Port))
	ip := netip.AddrFrom16(raw.Addr).Unmap()
	if raw.Family == unix.AF_INET {
		ip = netip.AddrFrom4((*unix.RawSockaddrInet4)(unsafe.Pointer(raw)).Addr)
	}
	return netip.AddrPortFrom(ip, uint16(port[0])<<8|uint16(port[1]))
}
