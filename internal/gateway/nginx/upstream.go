package nginx

import (
	"cmp"
	"fmt"
	"net"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/gateway/nginx/conf"
)

// A destination is the part of proxy_pass or grpc_pass before the path.
type destination struct {
	pass   *conf.Directive
	scheme string
	// address is the name of an upstream block, a host with an optional port, or unix:path.
	address string
	// block is nil unless address names one.
	block *conf.Directive
}

// module is how the names of the directives for this destination start.
func (d destination) module() string { return strings.TrimSuffix(d.pass.Name, "pass") }

// defaultHost is $proxy_host.
func (d destination) defaultHost() string {
	switch {
	case strings.HasPrefix(d.address, "unix:"):
		return "localhost"
	case d.scheme == "http":
		return strings.TrimSuffix(d.address, ":80")
	case d.scheme == "https":
		return strings.TrimSuffix(d.address, ":443")
	}
	return d.address
}

// upstreamFor returns the name of an upstream with the destination's servers and the scope's settings. nginx has some
// of those for each location, so one upstream block may give several.
func (t *translator) upstreamFor(to destination, s *scope) (string, *obstacle) {
	u := &upstream{}
	if to.block != nil {
		t.readUpstreamBlock(u, to)
	} else if url, err := t.serverURL(to.scheme, to.address); err == nil {
		u.Servers = []upstreamServer{{URL: url}}
	} else {
		return "", blockedBy(to.pass, "%v", err)
	}
	if len(u.Servers) == 0 {
		return "", blockedBy(to.block, "it has no server that can be carried over")
	}
	if to.scheme == "https" || to.scheme == "grpcs" {
		u.TLS = t.upstreamTLS(to, s)
	}
	if len(u.Servers) > 1 && to.scheme != "tcp" {
		u.Retry = t.retry(to, s)
	}
	if to.scheme == "tcp" {
		u.Timeouts = timeouts{Connect: t.timeout(s, "proxy_connect_timeout"), StreamIdle: t.timeout(s, "proxy_timeout")}
	}
	base := to.address
	if path, isUnix := strings.CutPrefix(base, "unix:"); isUnix {
		base = strings.TrimSuffix(path[strings.LastIndex(path, "/")+1:], ".sock")
	}
	base = plainName(base)
	name := base
	for n := 2; t.upstreams[name] != nil && !reflect.DeepEqual(t.upstreams[name], u); n++ {
		name = base + "-" + strconv.Itoa(n)
	}
	t.upstreams[name] = u
	return name, nil
}

var notInName = regexp.MustCompile(`[^\w.-]+`)

func plainName(text string) string {
	const longest = 100
	name := strings.Trim(notInName.ReplaceAllString(text, "-"), "-")
	return cmp.Or(name[:min(len(name), longest)], "app")
}

func (t *translator) serverURL(scheme, address string) (string, error) {
	url := scheme + "://" + address
	if path, isUnix := strings.CutPrefix(address, "unix:"); isUnix {
		if scheme != "http" {
			return "", fmt.Errorf("on a Unix socket the gateway speaks only plain HTTP")
		}
		if !strings.HasPrefix(path, "/") {
			path = t.nginxDir + "/" + path
		}
		url = "unix://" + path
	}
	e, err := endpoint.Parse(url)
	if err == nil && (e.User != nil || e.Target != "/" || strings.Contains(url, "#")) {
		err = fmt.Errorf("%s is not the address of a server", address)
	}
	return url, err
}

func (t *translator) readUpstreamBlock(u *upstream, to destination) {
	u.Balance = "round_robin"
	for _, d := range to.block.Block {
		switch d.Name {
		case "server":
			t.readServer(u, to.scheme, d)
		case "least_conn":
			u.Balance = ""
		case "random":
			u.Balance = ""
			if len(d.Args) == 0 {
				u.Balance = "round_robin"
			}
		case "ip_hash":
			u.Balance = "hash"
		case "hash":
			t.readHash(u, to.scheme, d)
		}
	}
	if len(u.Servers) < 2 { // nginx, too, never leaves out an only server
		u.Balance, u.HashBy, u.Ejection = "", "", ejection{}
	}
}

func (t *translator) readHash(u *upstream, scheme string, d *conf.Directive) {
	key, isKey := requestKey(d.Args[0])
	if d.Args[0] == "$request_uri" { // requests for one URL still meet on one server
		key, isKey = "path", true
	}
	u.Balance = "hash"
	switch {
	case key == "client_ip":
	case !isKey || key == "route" || scheme == "tcp":
		t.lose(d, "hash_by cannot take %s, and goes by the client's address", d.Args[0])
	default:
		u.HashBy = key
	}
}

func (t *translator) readServer(u *upstream, scheme string, d *conf.Directive) {
	address := d.Args[0]
	_, _, err := net.SplitHostPort(address)
	if err != nil && scheme != "http" && !strings.HasPrefix(address, "unix:") {
		address += ":80" // in an upstream block, whatever the scheme
	}
	url, err := t.serverURL(scheme, address)
	if err != nil {
		t.lose(d, "%v", err)
		return
	}
	server := upstreamServer{URL: url}
	var leftOut ejection
	for _, arg := range d.Args[1:] {
		name, text, _ := strings.Cut(arg, "=")
		number, isNumber := parseCount(text)
		duration, isTime := parseTime(text)
		switch {
		case name == "weight" && isNumber && number >= 1 && number <= 10000:
			if number != 1 {
				server.Weight = &number
			}
		case name == "backup":
			server.Backup = true
		case name == "max_fails" && isNumber:
			leftOut.After, leftOut.Off = number, leftOut.Off || number == 0
		case name == "fail_timeout" && isTime:
			leftOut.Duration, leftOut.Off = formatTime(duration), leftOut.Off || duration == 0
		case name == "down" || name == "resolve" || arg == "max_conns=0":
		default:
			t.lose(d, "%s has no counterpart for one server", arg)
		}
	}
	if slices.Contains(d.Args[1:], "down") {
		server.Weight = new(0)
	}
	if leftOut.Off {
		leftOut = ejection{Off: true}
	}
	if leftOut != (ejection{}) && u.Ejection != (ejection{}) && leftOut != u.Ejection {
		t.lose(d, "an upstream has one max_fails and fail_timeout, and has taken an earlier server's")
	}
	u.Ejection = cmp.Or(u.Ejection, leftOut)
	u.Servers = append(u.Servers, server)
}

func (t *translator) upstreamTLS(to destination, s *scope) (settings upstreamTLS) {
	file := func(name string) string {
		d := s.find(to.module() + name)
		if d == nil {
			return ""
		}
		if !isFixedFile(d.Args[0]) {
			t.lose(d, "tls takes fixed paths")
			return ""
		}
		return t.filePath(d.Args[0])
	}
	if cert, key := file("ssl_certificate"), file("ssl_certificate_key"); cert != "" && key != "" {
		settings.Cert, settings.Key = cert, key
	}
	settings.InsecureSkipVerify = !s.isOn(to.module()+"ssl_verify", false)
	if !settings.InsecureSkipVerify {
		settings.CA = file("ssl_trusted_certificate")
	}
	switch d := s.find(to.module() + "ssl_name"); {
	case d != nil && isHost(d.Args[0]):
		settings.ServerName = d.Args[0]
	case d != nil && d.Args[0] != "$proxy_host":
		t.lose(d, "tls.server_name takes one fixed name")
	case to.block != nil && !settings.InsecureSkipVerify && isHost(to.address):
		settings.ServerName = to.address
	}
	return settings
}

func (t *translator) retry(to destination, s *scope) (settings retry) {
	const maxAttempts = 10
	tries, _ := parseCount(s.value(to.module()+"next_upstream_tries", "0"))
	settings.Attempts = min(tries, maxAttempts)
	d := s.find(to.module() + "next_upstream")
	if d == nil {
		return settings
	}
	for _, cause := range d.Args {
		status, isStatus := parseCount(strings.TrimPrefix(cause, "http_"))
		switch {
		case cause == "off":
			return retry{Attempts: 1}
		case cause == "timeout":
			settings.OnTimeout = true
		case isStatus && status >= 400 && status <= 599:
			settings.Statuses = append(settings.Statuses, status)
		case cause != "error" && cause != "invalid_header":
			t.lose(d, "%s: a request that may have been processed is sent again only if it is idempotent", cause)
		}
	}
	return settings
}
