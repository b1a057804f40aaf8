// Package metrics keeps the old names until their importers have moved.
package metrics

import (
	"github.com/fullbore-go/fullbore/internal/engine/metrics/counters"
	"github.com/fullbore-go/fullbore/internal/gateway/metrics"
)

// The old names.
type (
	Snapshot  = metrics.Snapshot
	Collector = metrics.Collector
	Route     = metrics.Route
	Listener  = counters.Listener
	Causes    = counters.Causes
)
