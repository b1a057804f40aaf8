package h1

import (
	"bytes"
	"slices"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

var (
	errRequestLine = malformed("the request line is not a method, a target and a version")
	errTarget      = malformed("the request's target is no valid path or URL")
	errHost        = malformed("the request needs one valid Host")
	errStatusLine  = malformed("the reply does not start with an HTTP/1.1 status line")
	errVersion     = &Error{Cause: message.BadVersion, Reason: "the version is not HTTP/1"}
	errConnect     = &Error{Cause: message.NotImplemented, Reason: "CONNECT is for forward proxies"}
)

// ReadRequest reads a request's head from the start of p into h, which then points into p. It returns
// how much it used, and whether h is filled: blank lines before a request are used up without one.
func (d *Decoder) ReadRequest(p []byte, h *message.Head) (used int, found bool, err *Error) {
	for n := d.lineEnd(p); n > 0; n = d.lineEnd(p[used:]) { // RFC 9112 §2.2
		used += n
	}
	switch {
	case used > 0:
		d.searched = 0
		return used, false, nil
	case len(p) > 0 && p[0] != '\r' && !message.IsToken(p[:1]): // such as TLS, where no line end would ever come
		return 0, false, errRequestLine
	}
	used, err = d.readBlock(p, h, readRequestLine)
	if used == 0 {
		return 0, false, err
	}
	s, err := d.summarize(h)
	if err != nil {
		return 0, false, err
	}
	if !hasValidHost(h, s.hosts) {
		return 0, false, errHost
	}
	if !s.upgrade || h.Version == message.HTTP10 || !mayTunnel(h.Upgrade) {
		h.Upgrade = nil
	}
	d.expectBody(s.chunked, max(h.Length, 0))
	return used, true, nil
}

// RequestLineOf returns what the first line of a refused request says, or an empty Head if that line is at fault.
func RequestLineOf(p []byte) *message.Head {
	line, _, _ := bytes.Cut(p, []byte("\r\n"))
	h := new(message.Head)
	if readRequestLine(line, h) != nil {
		return new(message.Head)
	}
	return h
}

// hasValidHost checks a request's authority and its number of Host fields. Only HTTP/1.0 may have none (RFC 9112 §3.2).
func hasValidHost(h *message.Head, hosts int) bool {
	if h.Version == message.HTTP11 && (hosts == 0 || len(h.Authority) == 0) {
		return false
	}
	return hosts <= 1 && message.IsAuthority(h.Authority)
}

// mayTunnel refuses an upgrade to HTTP/2 or TLS, whose tunnel would carry requests past every route
// and guard.
func mayTunnel(offers []byte) bool {
	for offer := range message.Members(offers) {
		name, _, _ := bytes.Cut(offer, []byte{'/'})
		if !message.IsToken(name) || carriesRequests(name) {
			return false
		}
	}
	return true
}

func carriesRequests(protocol []byte) bool {
	return slices.ContainsFunc([]string{"h2c", "h2", "http", "tls"}, func(name string) bool {
		return message.EqualFold(protocol, name)
	})
}

func readRequestLine(line []byte, h *message.Head) *Error {
	const versionLen = len(" HTTP/1.1")
	methodEnd, targetEnd := message.TokenLen(line), len(line)-versionLen
	if methodEnd == 0 || targetEnd <= methodEnd+1 || line[methodEnd] != ' ' || line[targetEnd] != ' ' {
		return errRequestLine
	}
	h.Method = line[:methodEnd]
	h.Target = line[methodEnd+1 : targetEnd]
	version := line[targetEnd+1:]
	isHTTP1 := readVersion(version, h)
	switch {
	case isHTTP1:
	case string(version[:5]) == "HTTP/" && isDigit(version[5]) && version[6] == '.' && isDigit(version[7]):
		return errVersion
	default:
		return errRequestLine
	}
	switch {
	case string(h.Method) == "CONNECT":
		return errConnect
	case message.IsTarget(h.Target), string(h.Target) == "*" && string(h.Method) == "OPTIONS":
		return nil
	}
	return readAbsoluteTarget(h)
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func readVersion(b []byte, h *message.Head) bool {
	if string(b[:7]) != "HTTP/1." || !isDigit(b[7]) {
		return false
	}
	if b[7] == '0' {
		h.Version = message.HTTP10
	}
	return true
}

func readAbsoluteTarget(h *message.Head) *Error {
	scheme, rest, _ := bytes.Cut(h.Target, []byte("://"))
	end := bytes.IndexAny(rest, "/?")
	if end < 0 {
		end = len(rest)
	}
	h.Authority, h.Target = rest[:end], rest[end:]
	if len(h.Target) == 0 || h.Target[0] == '?' {
		h.Target = append([]byte{'/'}, h.Target...)
	}
	isHTTP := message.EqualFold(scheme, "http") || message.EqualFold(scheme, "https")
	hasAuthority := end > 0 && message.IsAuthority(h.Authority)
	if !isHTTP || !hasAuthority || !message.IsTarget(h.Target) {
		return errTarget
	}
	return nil
}

// ReadResponse reads a response's head from the start of p into h, which then points into p. It returns how
// much it used: 0 if more must come. toHEAD says that the request was HEAD.
func (d *Decoder) ReadResponse(p []byte, h *message.Head, toHEAD bool) (used int, err *Error) {
	d.lenient = true
	if n := min(len(p), 5); string(p[:n]) != "HTTP/"[:n] {
		return 0, errStatusLine
	}
	used, err = d.readBlock(p, h, readStatusLine)
	if used == 0 {
		return 0, err
	}
	s, err := d.summarize(h)
	if err != nil {
		return 0, err
	}
	if h.Status != 101 {
		h.Upgrade = nil
	}
	switch {
	case h.Status == 101:
		d.Tunnel()
	case toHEAD || h.Bodiless():
		d.state = noBody
	case !s.chunked && h.Length == message.UnknownLength:
		d.Tunnel()
		h.Close = true
	default:
		d.expectBody(s.chunked, h.Length)
	}
	return used, nil
}

func readStatusLine(line []byte, h *message.Head) *Error {
	const codeEnd = len("HTTP/1.1 200")
	if len(line) < codeEnd || line[8] != ' ' || len(line) > codeEnd && line[codeEnd] != ' ' {
		return errStatusLine
	}
	isHTTP1 := readVersion(line, h)
	if !isHTTP1 {
		return errStatusLine
	}
	status, ok := message.ParseDecimal(line[9:codeEnd])
	h.Status = int(status)
	h.Reason = line[min(len(line), codeEnd+1):]
	if !ok || status < 100 || !message.IsValue(h.Reason) {
		return errStatusLine
	}
	return nil
}
