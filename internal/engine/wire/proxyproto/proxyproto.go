// Package proxyproto reads the header of HAProxy's PROXY protocol, versions 1 and 2, with which a
// balancer gives the address of a connection's client.
package proxyproto

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/netip"
	"strconv"
	"strings"
)

const (
	textStart   = "PROXY "
	maxTextSize = 107

	binaryStart = "\r\n\r\n\x00\r\nQUIT\n"
	fixedSize   = len(binaryStart) + 4
	// maxSize bounds a header of version 2, with its extensions.
	maxSize = 16 << 10

	commandLocal, commandProxy = 0x20, 0x21
	tcp4, tcp6                 = 0x11, 0x21
)

var (
	errAbsent    = errors.New("the connection does not start with a PROXY header")
	errMalformed = errors.New("the PROXY header is malformed")
	errTooLarge  = errors.New("the PROXY header is too large")
)

// Parse reads the header at the start of p. Its size is 0 while more bytes are needed. The source is
// not valid if the header names no TCP client, as in a balancer's own health check.
func Parse(p []byte) (source netip.AddrPort, size int, err error) {
	switch {
	case mayStart(p, textStart):
		return parseText(p)
	case mayStart(p, binaryStart):
		return parseBinary(p)
	}
	return source, 0, errAbsent
}

func mayStart(p []byte, start string) bool {
	n := min(len(p), len(start))
	return string(p[:n]) == start[:n]
}

func parseText(p []byte) (none netip.AddrPort, size int, err error) {
	size = bytes.IndexByte(p[:min(len(p), maxTextSize)], '\n') + 1
	switch {
	case size == 0 && len(p) >= maxTextSize:
		return none, 0, errTooLarge
	case size == 0:
		return none, 0, nil
	case p[size-2] != '\r':
		return none, 0, errMalformed
	}
	words := strings.Split(string(p[len(textStart):size-2]), " ")
	if words[0] == "UNKNOWN" {
		return none, size, nil
	}
	if len(words) != 5 {
		return none, 0, errMalformed
	}
	source, sourceOK := parseAddress(words[0], words[1], words[3])
	if _, destinationOK := parseAddress(words[0], words[2], words[4]); !sourceOK || !destinationOK {
		return none, 0, errMalformed
	}
	return source, size, nil
}

func parseAddress(family, host, port string) (netip.AddrPort, bool) {
	ip, err := netip.ParseAddr(host)
	number, portErr := strconv.ParseUint(port, 10, 16)
	ok := err == nil && portErr == nil && ip.Zone() == "" && (port == "0" || port[0] != '0') &&
		(family == "TCP4" && ip.Is4() || family == "TCP6" && ip.Is6())
	return netip.AddrPortFrom(ip.Unmap(), uint16(number)), ok
}

// isKnownFamily checks the byte that holds the address family (up to AF_UNIX) and the transport (up to DGRAM).
func isKnownFamily(family byte) bool { return family>>4 <= 3 && family&0xf <= 2 }

// parseBinary skips the extensions behind the addresses.
func parseBinary(p []byte) (none netip.AddrPort, size int, err error) {
	if len(p) < fixedSize {
		return none, 0, nil
	}
	command, family := p[len(binaryStart)], p[len(binaryStart)+1]
	size = fixedSize + int(binary.BigEndian.Uint16(p[fixedSize-2:]))
	width := 4
	if family == tcp6 {
		width = 16
	}
	switch {
	case command != commandLocal && (command != commandProxy || !isKnownFamily(family)):
		return none, 0, errMalformed
	case size > maxSize:
		return none, 0, errTooLarge
	case len(p) < size:
		return none, 0, nil
	case command == commandLocal, family != tcp4 && family != tcp6:
		return none, size, nil
	case size < fixedSize+2*width+4:
		return none, 0, errMalformed
	}
	ip, _ := netip.AddrFromSlice(p[fixedSize : fixedSize+width])
	return netip.AddrPortFrom(ip.Unmap(), binary.BigEndian.Uint16(p[fixedSize+2*width:])), size, nil
}
