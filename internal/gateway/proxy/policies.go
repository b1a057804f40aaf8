package proxy

import (
	"net/http"
	"net/netip"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/policy"
)

// fromPolicies is an exchange as its route's policies see it.
type fromPolicies exchange

// runPolicies hands the request to its route's policies, which give their verdict now or later. named is
// false if the client's address is only that of a proxy which could not name its client.
func (x *exchange) runPolicies(named bool) {
	chain := x.route.plan.policies
	if chain == nil {
		x.open()
		return
	}
	x.record.KeepText()
	var client netip.Addr
	if named {
		client = x.request.Client
	}
	x.policies = x.forwarder.policies.Begin(chain, (*fromPolicies)(x))
	x.policies.Run(&x.head, x.request.Peer, client)
}

func (p *fromPolicies) Decided(v policy.Verdict) {
	x := (*exchange)(p)
	x.lap()
	refused := v.Cause != message.Finished
	switch {
	case v.Wait > 0:
		x.setTimer(v.Wait)
	case refused && (v.Response == nil || x.record.GRPC):
		x.fail(message.Fault{Cause: v.Cause, Err: v.Err})
	case v.Response != nil:
		if refused {
			x.noteFault(message.Fault{Cause: v.Cause, Err: v.Err})
		}
		x.answer(v.Response, v.Body)
	default:
		x.open()
	}
}

// admitBody ends the exchange, and returns false, if n more bytes are more than the route takes.
func (x *exchange) admitBody(n int, end bool) bool {
	if x.record.Status == http.StatusSwitchingProtocols || x.policies.AdmitBody(n) {
		return true
	}
	fault := message.Fault{Cause: message.BodyTooLarge}
	x.requestFlow.ended = end
	if end && x.responseFlow.ended { // for the client, the exchange is already over
		(*fromDownstream)(x).Reset(fault)
	} else {
		x.fail(fault)
	}
	return false
}
