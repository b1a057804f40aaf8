package policy

import (
	"log/slog"
	"net/netip"
	"slices"

	"github.com/fullbore-go/fullbore/internal/config"
	"github.com/fullbore-go/fullbore/internal/route"
	"github.com/fullbore-go/fullbore/internal/wire/message"
)

// A Holder keeps the state of policies from one configuration to the next.
type Holder struct{ log *slog.Logger }

// NewHolder makes the Holder of a process.
func NewHolder(log *slog.Logger) *Holder { return &Holder{log} }

// Close stops all background work.
func (*Holder) Close() {}

// A Set holds the policies of one configuration.
type Set struct{ chains []*Chain }

// Chain returns the policies of a route, or nil if it has none.
func (s *Set) Chain(route int) *Chain { return s.chains[route] }

// Release gives up the state that no other Set uses.
func (*Set) Release() {}

// A Chain holds the policies of one route.
type Chain struct {
	steps   []func(*Passage) Verdict
	maxBody int64
}

// Compile makes the Set of a valid configuration with its defaults filled in.
func (*Holder) Compile(cfg *config.Config, _ *route.Table) (*Set, error) {
	s := &Set{chains: make([]*Chain, len(cfg.Routes))}
	for i, r := range cfg.Routes {
		if len(r.Allow)+len(r.Deny) == 0 && r.MaxBody == 0 {
			continue
		}
		s.chains[i] = &Chain{maxBody: int64(r.MaxBody), steps: []func(*Passage) Verdict{func(p *Passage) Verdict {
			holds := func(prefix netip.Prefix) bool { return prefix.Contains(p.client) }
			if slices.ContainsFunc(r.Deny, holds) || len(r.Allow) > 0 && !slices.ContainsFunc(r.Allow, holds) {
				return Verdict{Cause: message.Forbidden}
			}
			return Verdict{}
		}}}
	}
	return s, nil
}
