package host

import (
	"debug/buildinfo"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// GoVersion returns the version of Go that built a process's program. It is empty if that is no Go program, or if this
// user may not read it.
func GoVersion(pid int) string {
	info, err := buildinfo.ReadFile("/proc/" + strconv.Itoa(pid) + "/exe")
	if err != nil {
		return ""
	}
	return info.GoVersion
}

// Getenv returns a variable as the process had it when it started.
func Getenv(pid int, name string) string {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return ""
	}
	environ, _ := process.Environ() // another user's cannot be read
	for _, setting := range environ {
		if value, found := strings.CutPrefix(setting, name+"="); found {
			return value
		}
	}
	return ""
}

// Members lists the processes of a process group, in rising order. It finds none outside Linux.
func Members(group int) (pids []int) {
	processes, _ := procfs.AllProcs()
	for _, process := range processes {
		stat, isRunning := runningStat(process)
		if isRunning && stat.PGRP == group {
			pids = append(pids, process.PID)
		}
	}
	slices.Sort(pids)
	return pids
}

// Listeners returns addresses that reach the TCP sockets on which a process of this network namespace listens.
func Listeners(pid int) (addresses []netip.AddrPort) {
	const stateListen = 0x0a
	open := openSockets(pid)
	if len(open) == 0 {
		return nil
	}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil
	}
	// These are deprecated in favour of netlink, which would take another library. Either table may be missing.
	ipv4, _ := proc.NetTCP()  //nolint:staticcheck // see above
	ipv6, _ := proc.NetTCP6() //nolint:staticcheck // see above
	for _, socket := range slices.Concat(ipv4, ipv6) {
		if socket.St != stateListen || !open[fmt.Sprintf("socket:[%d]", socket.Inode)] {
			continue
		}
		address := netip.AddrPortFrom(dialAddress(socket.LocalAddr), uint16(socket.LocalPort))
		if address.IsValid() && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// openSockets returns the targets of a process's socket descriptors, such as "socket:[1234]".
func openSockets(pid int) map[string]bool {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return nil
	}
	sockets := map[string]bool{}
	targets, _ := process.FileDescriptorTargets() // another user's cannot be read
	for _, target := range targets {
		if strings.HasPrefix(target, "socket:") {
			sockets[target] = true
		}
	}
	return sockets
}

// dialAddress returns an address that reaches a socket which is bound to ip.
func dialAddress(ip net.IP) netip.Addr {
	if ip.IsUnspecified() { // Go's wildcard sockets take both families
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}
