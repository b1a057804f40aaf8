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
	// lookupTTL is how long a name's addresses are kept.
	lookupTTL = time.Minute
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
	hasPort := strings.LastIndexByte(text, ':') > strings.LastIndexByte(text, ']')
	if a.scheme != "" || hasPort {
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

// A destination is where a connection leads, and the key by which it is reused. Its serverName is empty without TLS.
type destination struct{ address, serverName string }

func (a Address) destinationFor(u urllist.URL) destination {
	scheme, _, _ := u.Parts()
	host, port := u.HostPort()
	to := destination{address: net.JoinHostPort(a.host, cmp.Or(a.port, port))}
	if cmp.Or(a.scheme, scheme) == "https" {
		to.serverName = host
	}
	return to
}

type cachedLookup struct {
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
			r.names[text] = cachedLookup{found.nodes, time.Now().Add(lookupTTL)}
		}
		nodes = append(nodes, found.nodes...)
	}
	slices.SortFunc(nodes, func(a, b *node) int { return a.number - b.number })
	return slices.Compact(nodes), nil
}

// expand makes a node of each address of a name. A name that cannot be looked up keeps its former
// nodes, or else is one node, whose requests will report the error.
func (r *Run) expand(text string, former []*node) ([]*node, error) {
	address, err := ParseNode(text)
	if err != nil {
		return nil, err
	}
	hosts := r.resolve(address.host)
	if len(hosts) == 0 {
		if former != nil {
			return former, nil
		}
		hosts = []string{address.host}
	}
	var nodes []*node
	for _, host := range hosts {
		address.host = host
		n, err := r.node(address)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

// resolve returns a host's addresses in order, or none if the lookup fails.
func (r *Run) resolve(host string) []string {
	_, err := netip.ParseAddr(host)
	// localhost is one machine, which may listen on only one of its addresses.
	if err == nil || host == "localhost" {
		return []string{host}
	}
	ctx, cancel := context.WithTimeout(r.ctx, r.Timeout)
	defer cancel()
	ips, _ := r.Resolver(ctx, host)
	var hosts []string
	for _, ip := range slices.SortedFunc(slices.Values(ips), netip.Addr.Compare) {
		hosts = append(hosts, ip.Unmap().String())
	}
	return hosts
}

// node returns the node at an address, which it adds if it is new.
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
