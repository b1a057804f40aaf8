package proxy

import (
	"sync/atomic"

	"github.com/fullbore-go/fullbore/internal/engine/conn"
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/backend"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/upstream"
)

// notFound is the backend of a group that has none for the requests that meet no child.
type notFound struct{}

func (notFound) Open(_ *backend.Request, downstream conn.Stream) conn.Stream {
	return backend.Refuse(downstream, message.NoRoute)
}

// A requestLimit holds the max_requests of a route and of its groups. A request needs a place in each.
type requestLimit []upstream.Limit

// Enter takes the innermost place first, so that what a route refuses never crowds the rest of its group.
func (limits requestLimit) Enter() bool {
	for i := len(limits) - 1; i >= 0; i-- {
		if !limits[i].Enter() {
			limits[i+1:].Leave()
			return false
		}
	}
	return true
}

func (limits requestLimit) Leave() {
	for i := range limits {
		limits[i].Leave()
	}
}

// keepCounters gives each route and group with max_requests its counter, which is the former one if it had one.
func (t *Table) keepCounters(former *Table) {
	t.inFlight = make(map[string]*atomic.Int64, len(former.inFlight))
	for i := range t.config.Routes {
		r := &t.config.Routes[i]
		if r.MaxRequests == 0 {
			continue
		}
		counter := former.inFlight[r.Name]
		if counter == nil {
			counter = new(atomic.Int64)
		}
		t.inFlight[r.Name] = counter
	}
}

func (t *Table) requestLimitOf(r *config.Route) (limits requestLimit) {
	for layer := range config.Layers(r) {
		if layer.MaxRequests > 0 {
			limits = append(limits, upstream.NewLimit(layer.MaxRequests, t.inFlight[layer.Name]))
		}
	}
	return limits
}
