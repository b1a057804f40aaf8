package gateway_test

import (
	"context"
	"fmt"
	"math"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
	gt "github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// A dnsAnswer is what a nameserver says to one type of query.
type dnsAnswer int

const (
	loopback  dnsAnswer = iota // 127.0.0.1 for A, and no record for AAAA
	loopback6                  // ::1 for AAAA
	noRecord
	nxDomain
	servFail
)

// A nameserver speaks DNS over UDP on loopback, and takes the place of all of the system's.
type nameserver struct {
	net.PacketConn
	answers atomic.Pointer[[2]dnsAnswer] // to A and to AAAA
	ignore  atomic.Int64                 // so many of the next queries
	lookups atomic.Int64                 // that have ended
}

func startNameserver(t *testing.T, s *gt.Setup) *nameserver {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	n := &nameserver{PacketConn: socket}
	n.answers.Store(&[2]dnsAnswer{loopback, loopback})
	go n.serve()
	resolve := upstream.NewResolver(&net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "udp", socket.LocalAddr().String())
	}})
	s.Resolver = func(ctx context.Context, host string) ([]netip.Addr, error) {
		defer n.lookups.Add(1)
		return resolve(ctx, host)
	}
	return n
}

func (n *nameserver) serve() {
	packet := make([]byte, 1500)
	for {
		size, client, err := n.ReadFrom(packet)
		if err != nil {
			return
		}
		var m dnsmessage.Message
		if m.Unpack(packet[:size]) != nil || n.ignore.Add(-1) >= 0 {
			continue
		}
		question, answer := m.Questions[0], n.answers.Load()[0]
		if question.Type == dnsmessage.TypeAAAA {
			answer = n.answers.Load()[1]
		}
		m.Response = true
		m.RecursionAvailable = true
		m.Additionals = nil
		switch {
		case answer == nxDomain:
			m.RCode = dnsmessage.RCodeNameError
		case answer == servFail:
			m.RCode = dnsmessage.RCodeServerFailure
		case answer == loopback && question.Type == dnsmessage.TypeA:
			header := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}
			m.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}}}}
		case answer == loopback6:
			header := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}
			m.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AAAAResource{AAAA: netip.IPv6Loopback().As16()}}}
		}
		reply, _ := m.Pack()
		_, _ = n.WriteTo(reply, client)
	}
}

// say returns once the gateway has acted on the new answers.
func (n *nameserver) say(t *testing.T, toA, toAAAA dnsAnswer) {
	n.answers.Store(&[2]dnsAnswer{toA, toAAAA})
	seen := n.lookups.Load()
	testenv.Eventually(t, "the name is looked up again", func() bool { return n.lookups.Load() > seen+2 })
}

// namedServer is a file whose server has a name, and the port of a backend.
func namedServer(s *gt.Setup, upstream string) string {
	_, port, _ := net.SplitHostPort(s.Backend(gt.Say("hello")).Address)
	return fmt.Sprintf("upstreams: {%s: {servers: 'http://app.test:%s', resolve_interval: 10ms}}\nroutes: {upstream: %[1]s}", upstream, port)
}

func TestNameThatIsGoneLosesItsAddresses(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	dns := startNameserver(t, s)
	g := s.Start("%s", namedServer(s, "app"))
	for _, gone := range []dnsAnswer{nxDomain, noRecord} {
		g.Get("/").Want(200, "hello")
		dns.say(t, gone, gone)
		g.Get("/").WantFault(503, "destination_unavailable")
		g.AwaitMetric(0, "upstream_connections")
		dns.say(t, loopback, loopback)
	}
	equal(t, "log lines", strings.Count(g.Log(), "has no addresses"), 2)
}

func TestFailedLookupKeepsTheAddresses(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	dns := startNameserver(t, s)
	g := s.Start("%s", namedServer(s, "app"))
	for _, answers := range [][2]dnsAnswer{{loopback, servFail}, {servFail, servFail}, {servFail, noRecord}, {servFail, nxDomain}} {
		dns.say(t, answers[0], answers[1])
		g.Get("/").Want(200, "hello")
	}
	testenv.Must(t, reload(g, s.Config("%s", namedServer(s, "renamed"))))
	g.Get("/").Want(200, "hello")
}

func TestFailedQueryForIPv4KeepsThoseAddresses(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	dns := startNameserver(t, s)
	g := s.Start("%s", namedServer(s, "app"))
	dns.say(t, servFail, loopback6)
	equal(t, "servers while the A query fails", g.Metric("upstream_servers"), 2)
	dns.say(t, noRecord, loopback6)
	equal(t, "servers once there is no A record", g.Metric("upstream_servers"), 1)
}

func TestLookupThatTimesOutKeepsTheAddresses(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	dns := startNameserver(t, s)
	patient := s.Resolver
	s.Resolver = func(ctx context.Context, host string) ([]netip.Addr, error) {
		ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		defer cancel()
		return patient(ctx, host)
	}
	g := s.Start("%s", namedServer(s, "app"))
	g.AwaitMetric(1, "upstream_servers")
	dns.ignore.Store(math.MaxInt64)
	testenv.Eventually(t, "a lookup fails", func() bool { return strings.Contains(g.Log(), "last addresses stay in use") })
	g.Get("/").Want(200, "hello")
}

// The resolver asks again only after its own timeout, which is 5 s by default.
func TestOneSilentNameserverFailsNoLookup(t *testing.T) {
	t.Parallel()
	s := gt.New(t)
	startNameserver(t, s).ignore.Store(2)
	s.Start("%s", namedServer(s, "app")).Get("/").Want(200, "hello")
}
