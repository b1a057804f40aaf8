package warm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/endpoint"
	"github.com/fullbore-go/fullbore/internal/warm/urllist"
)

const (
	// MaxNodes bounds the nodes of a run.
	MaxNodes = 10_000
	// lookUpEvery is how long a name's addresses are kept.
	lookUpEvery = time.Minute
)

// A Resolver looks up a host's addresses.
type Resolver func(ctx context.Context, host string) ([]netip.Addr, error)

// SystemResolver asks the system.
func SystemResolver(ctx context.Context, host string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

// An Address is where a node is. A scheme or port that it lacks is the URL's.
type Address struct{ scheme, host, port string }

// ParseNode reads a host or address, with an optional port and an optional http:// or https://.
func ParseNode(text string) (Address, error) {
	text = strings.TrimSpace(text)
	if ip, err := netip.ParseAddr(text); err == nil {
		return Address{host: ip.String()}, nil
	}
	e, err := endpoint.ParseLenient(text)
	switch {
	case err != nil:
		return Address{}, err
	case e.Protocol != endpoint.HTTP || e.Unix != "" || e.Target != "/" || e.User != nil:
		return Address{}, errors.New("write a node like 10.0.0.5, 10.0.0.5:8443 or http://10.0.0.5:6081")
	}
	a := Address{host: e.Host}
	if strings.Contains(text, "://") {
		a.scheme = e.Scheme()
	}
	if a.scheme != "" || strings.LastIndexByte(text, ':') > strings.LastIndexByte(text, ']') {
		a.port = strconv.Itoa(int(e.Port))
	}
	return a, nil
}

// String is a spelling that ParseNode reads back.
func (a Address) String() string {
	switch {
	case a.scheme != "":
		return a.scheme + "://" + net.JoinHostPort(a.host, a.port)
	case a.port != "":
		return net.JoinHostPort(a.host, a.port)
	}
	return a.host
}

// A route is what a connection is good for. Its serverName is empty without TLS.
type route struct{ address, serverName string }

func (a Address) routeTo(u urllist.URL) route {
	scheme, _, _ := u.Parts()
	host, port := u.HostPort()
	to := route{address: net.JoinHostPort(a.host, cmp.Or(a.port, port))}
	if cmp.Or(a.scheme, scheme) == "https" {
		to.serverName = host
	}
	return to
}

type lookup struct {
	nodes   []*node
	expires time.Time
}

// namedNodes is empty for a task that goes to its URL's own host.
func (r *Run) namedNodes(task *urllist.Entry) []string {
	if len(task.Nodes) > 0 {
		return task.Nodes
	}
	return r.Nodes
}

func (r *Run) nodesFor(task *urllist.Entry) (nodes []*node, err error) {
	given := r.namedNodes(task)
	if len(given) == 0 {
		host, port := task.URL.HostPort()
		n, err := r.node(Address{host: host, port: port})
		return []*node{n}, err
	}
	for _, text := range given {
		found, ok := r.names[text]
		if !ok || time.Now().After(found.expires) {
			found.nodes, err = r.expand(text, found.nodes)
			if err != nil {
				return nil, fmt.Errorf("node %q: %w", text, err)
			}
			r.names[text] = lookup{found.nodes, time.Now().Add(lookUpEvery)}
		}
		nodes = append(nodes, found.nodes...)
	}
	slices.SortFunc(nodes, func(a, b *node) int { return a.number - b.number })
	return slices.Compact(nodes), nil
}

// expand makes a node of each address of a name. A name that cannot be looked up keeps its former
// nodes, or else is one node, whose requests will say what is wrong.
func (r *Run) expand(text string, former []*node) (nodes []*node, err error) {
	a, err := ParseNode(text)
	if err != nil {
		return nil, err
	}
	hosts := []string{a.host}
	// localhost is one machine, which may listen on only one of its addresses.
	if _, notIP := netip.ParseAddr(a.host); notIP != nil && a.host != "localhost" {
		ctx, cancel := context.WithTimeout(r.ctx, r.Timeout)
		defer cancel()
		if ips, _ := r.Resolver(ctx, a.host); len(ips) > 0 {
			hosts = hosts[:0]
			for _, ip := range slices.SortedFunc(slices.Values(ips), netip.Addr.Compare) {
				hosts = append(hosts, ip.Unmap().String())
			}
		} else if former != nil {
			return former, nil
		}
	}
	for _, a.host = range hosts {
		n, err := r.node(a)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

func (r *Run) node(a Address) (*node, error) {
	name := a.String()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.nodes[name] == nil {
		if len(r.nodes) == MaxNodes {
			return nil, fmt.Errorf("there are more than %d nodes", MaxNodes)
		}
		r.nodes[name] = &node{run: r, Address: a, name: name, number: len(r.nodes), limiter: newLimiter(r.NodeRate)}
		r.ordered = append(r.ordered, r.nodes[name])
	}
	return r.nodes[name], nil
}
