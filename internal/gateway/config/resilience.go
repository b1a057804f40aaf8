package config

import "time"

const (
	maxWeight   = 10000
	maxAttempts = 10
)

// Health turns on active health checks, which find a server that is down before a request does.
type Health struct {
	// Type is by default HTTP if there is a Path, gRPC for gRPC servers, and otherwise TCP.
	Type HealthType `key:"type"`
	Path string     `key:"path,short"`
	// Host is sent in place of the server's own name.
	Host string `key:"host"`
	// Statuses are those that pass; by default 200 to 399.
	Statuses []int `key:"statuses"`
	// Service is the name that a gRPC check asks about; by default the whole server.
	Service  string        `key:"service"`
	Interval time.Duration `key:"interval" default:"5s"`
	Timeout  time.Duration `key:"timeout" default:"2s"`
	// Fall failures in a row make a server unhealthy, and Rise passes healthy again.
	Fall int `key:"fall" default:"2"`
	Rise int `key:"rise" default:"2"`
}

// sendsRequest reports whether the check does more than connect.
func (h *Health) sendsRequest() bool {
	return h.Path != "" || h.Service != "" || h.Type == HealthHTTP || h.Type == HealthGRPC
}

// A HealthType is a way to check a server.
type HealthType string

// The types of check.
const (
	HealthHTTP HealthType = "http"
	HealthGRPC HealthType = "grpc"
	HealthTCP  HealthType = "tcp"
)

// Choices lists the values that a file may give.
func (HealthType) Choices() []string {
	return []string{string(HealthHTTP), string(HealthGRPC), string(HealthTCP)}
}

// Ejection leaves out a server that fails requests which the others serve, while at least half of the servers remain.
type Ejection struct {
	Off bool `key:"off"`
	// After is the least number of failures in a row.
	After int `key:"after" default:"5"`
	// Duration doubles, up to eight times itself, while the server keeps failing.
	Duration time.Duration `key:"duration" default:"5s"`
	// Statuses count as failures, beside broken connections and timeouts; by default all from 500 on.
	Statuses []int `key:"statuses"`
}

// Retry says when a request is sent again. By default that is an idempotent one whose connection broke.
type Retry struct {
	// Attempts is how often a request that may have been processed is sent in all.
	Attempts int `key:"attempts" default:"3"`
	// Statuses are those after which an idempotent request is sent again.
	Statuses []int `key:"statuses"`
	// OnTimeout does the same when no response begins in time.
	OnTimeout bool `key:"on_timeout"`
	// GRPCStatuses are names such as UNAVAILABLE, after which any call that got no message is sent again.
	GRPCStatuses []string `key:"grpc_statuses"`
	// BudgetPercent is the most retries for each hundred requests.
	BudgetPercent int `key:"budget_percent" default:"20"`
}

// A Share is one upstream's part of a route's requests.
type Share struct {
	Upstream string `key:"upstream"`
	// Weight counts against the sum of the weights. With 0 the upstream gets nothing.
	Weight int `key:"weight"`
}

// Shares returns where a route's requests go, whether it names one upstream or a split.
func Shares(r Route) []Share {
	if r.Upstream != "" {
		return []Share{{r.Upstream, 1}}
	}
	return r.Split
}
