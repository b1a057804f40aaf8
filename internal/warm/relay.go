package warm

import (
	"errors"
	"slices"
	"strings"
)

// A node that adds no cache header passes on those of the cache behind it, whose HIT then looks like its
// own. This file holds the signs that tell the two apart. Some nodes leave none.

var errRelayedHit = unverifiableError{errors.New("the hit is reported by a cache behind this node; have the node send Cache-Status " +
	"(on nginx, X-Cache-Status), or if it only terminates TLS, give that cache as the node")}

const warnRelayedHit = "the hits are reported by a cache behind this address; to verify one cache, give it with --node"

// checkHitIsOwn follows a hit, and fails if that was reported from behind a named node. If no node is
// named, the subject is the whole site, and a hit in any of its tiers is a success.
func (w *worker) checkHitIsOwn(r *Result, hit cacheReport) error {
	relayed, err := w.isRelayed(r, hit)
	if err != nil || !relayed {
		return err
	}
	if len(w.run.namedNodes(w.task)) > 0 {
		return errRelayedHit
	}
	w.run.warn(w.node, warnRelayedHit)
	return nil
}

func (w *worker) isRelayed(r *Result, hit cacheReport) (bool, error) {
	transaction := w.response.header("x-varnish")
	switch {
	case slices.Contains(nginxHeaders, hit.header):
		return w.response.hasSilentProxyBeforeNginx(), nil
	case transaction == "":
		return hit.header == "age" && w.response.lastHopIsNginx(), nil // nginx never writes Age itself
	case !w.response.lastHopIsNginx() && !w.response.hasViaAfterVarnish():
		return false, nil
	}
	// Varnish numbers each request that reaches it, so a number that repeats is from the node's own copy.
	if _, err := w.refetch(r); err != nil {
		return false, err
	}
	return w.response.header("x-varnish") != transaction, nil
}

// lastHopIsNginx is false for an nginx origin whose Server header was only passed on. nginx starts with
// Server and Date, and writes Connection before the headers that it passes on or adds.
func (r *response) lastHopIsNginx() bool {
	if !r.isFromNginx() || r.connectionHeader != amongHeaders || len(r.Fields) < 2 {
		return false
	}
	return string(r.Fields[0].Name) == "Server" && string(r.Fields[1].Name) == "Date"
}

// hasSilentProxyBeforeNginx finds a Varnish whose own headers were all removed. It still writes
// Connection last, where nginx would have written it before its cache header.
func (r *response) hasSilentProxyBeforeNginx() bool {
	signed := r.header("x-varnish") != "" || r.header("via") != "" || r.header("age") != ""
	return r.isFromNginx() && r.connectionHeader == lastHeader && !signed
}

// hasViaAfterVarnish reports whether another proxy has added itself to Varnish's Via.
func (r *response) hasViaAfterVarnish() bool {
	via := r.header("via")
	return strings.Contains(via, "(Varnish/") && !strings.Contains(strings.ToLower(lastMember(via)), "varnish")
}
