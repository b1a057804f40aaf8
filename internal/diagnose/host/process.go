package host

import (
	"debug/buildinfo"
	"encoding/binary"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// GoVersion is empty unless the process runs a Go program that this user may read.
func GoVersion(pid int) string {
	info, err := buildinfo.ReadFile("/proc/" + strconv.Itoa(pid) + "/exe")
	if err != nil {
		return ""
	}
	return info.GoVersion
}

// Getenv returns a variable as the process had it when it started.
func Getenv(pid int, name string) string {
	for setting := range strings.SplitSeq(text(os.DirFS("/"), "proc/"+strconv.Itoa(pid)+"/environ"), "\x00") {
		if value, is := strings.CutPrefix(setting, name+"="); is {
			return value
		}
	}
	return ""
}

// Members lists the processes of a process group, in rising order. It finds none off Linux.
func Members(group int) (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if stat := statOf(os.DirFS("/"), entry.Name()); stat != nil && stat[statGroup] == strconv.Itoa(group) {
				pids = append(pids, pid)
			}
		}
	}
	slices.Sort(pids)
	return pids
}

// Listeners returns addresses that reach the TCP sockets on which a process of this network namespace listens.
func Listeners(pid int) (addresses []netip.AddrPort) {
	root, folder := os.DirFS("/"), "proc/"+strconv.Itoa(pid)
	own := map[string]bool{}
	descriptors, _ := os.ReadDir("/" + folder + "/fd")
	for _, descriptor := range descriptors {
		target, _ := os.Readlink("/" + folder + "/fd/" + descriptor.Name())
		if inode, is := strings.CutPrefix(target, "socket:["); is {
			own[strings.TrimSuffix(inode, "]")] = true
		}
	}
	if len(own) == 0 {
		return nil
	}
	const local, state, inode, listening = 1, 3, 9, "0A"
	for line := range strings.Lines(text(root, folder+"/net/tcp") + text(root, folder+"/net/tcp6")) {
		if fields := strings.Fields(line); len(fields) > inode && fields[state] == listening && own[fields[inode]] {
			if address := socketAddress(fields[local]); address.IsValid() && !slices.Contains(addresses, address) {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}

// socketAddress reads 0100007F:1F90, where each 32 bits of the host are in the machine's byte order.
func socketAddress(text string) netip.AddrPort {
	host, portText, _ := strings.Cut(text, ":")
	var octets []byte
	for ; len(host) >= 8; host = host[8:] {
		word, _ := strconv.ParseUint(host[:8], 16, 32)
		octets = binary.NativeEndian.AppendUint32(octets, uint32(word))
	}
	address, _ := netip.AddrFromSlice(octets)
	address = address.Unmap()
	if address.IsUnspecified() { // Go's wildcard sockets take both families
		address = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	port, _ := strconv.ParseUint(portText, 16, 16)
	return netip.AddrPortFrom(address, uint16(port))
}
