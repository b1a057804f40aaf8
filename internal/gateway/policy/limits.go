package policy

import (
	"strconv"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/gateway/policy/ratelimit"
)

var retryAfter = message.NewField("Retry-After", "")

// A limiterKey knows a route by its conditions, which stay the same when routes are added before it.
type limiterKey struct {
	match string
	limit config.RateLimit
}

// The kinds of key. A client cannot spend another's allowance by sending its address as text.
const (
	byAddress ratelimit.Kind = iota
	byText
)

func (c *compiler) addLimits(chain *Chain, r *config.Route, wanted func(config.Key) bool) {
	seen := map[config.RateLimit]bool{} // twins would share their buckets, and charge them twice
	for _, limit := range r.RateLimit {
		if limit.Burst == 0 {
			limit.Burst = limit.Rate.Count
		}
		if !wanted(limit.By) || seen[limit] {
			continue
		}
		seen[limit] = true
		limiter, _ := c.holder.limiters.lend(c.Set, limiterKey{config.Identity(r), limit}, func() (*ratelimit.Limiter, error) {
			return ratelimit.New(limit.Rate.Count, limit.Rate.Per, limit.Burst), nil
		})
		chain.add(func(p *RequestContext) Verdict { return p.takeToken(limiter, limit.By) })
	}
}

func (p *RequestContext) takeToken(limiter *ratelimit.Limiter, by config.Key) Verdict {
	start := len(p.text)
	kind, key := p.limitKey(by)
	wait := limiter.Take(kind, key, p.local.conns.Loop.Now())
	p.text = p.text[:start]
	if wait == 0 {
		return Verdict{}
	}
	p.text = strconv.AppendInt(p.text, int64((wait+time.Second-1)/time.Second), 10)
	p.addResponseHeader(retryAfter.With(p.keep(start)))
	return Verdict{Cause: message.RateLimited, Err: errRateLimit}
}

// limitKey may use the room behind text. A request that lacks its key goes by its client's address.
func (p *RequestContext) limitKey(by config.Key) (ratelimit.Kind, []byte) {
	switch by.From {
	case config.FromClientIP:
	case config.FromRoute:
		return byText, nil
	case config.FromAPIKey:
		return byText, p.apiKey[:]
	case config.FromQuery:
		if value, _ := p.parameter(by.Name); len(value) > 0 {
			return byText, value
		}
	case config.FromPath:
		return byText, p.unescape(config.FindKey(by, p.head), '+')
	default:
		if value := config.FindKey(by, p.head); len(value) > 0 {
			return byText, value
		}
	}
	address := p.client.As16()
	if p.client.Is6() { // one subscriber has a whole /64
		return byAddress, p.copyOf(address[:8])
	}
	return byAddress, p.copyOf(address[:])
}

func checkLength(p *RequestContext) Verdict {
	if p.head.Length > p.chain.maxBody {
		return Verdict{Cause: message.BodyTooLarge}
	}
	return Verdict{}
}
