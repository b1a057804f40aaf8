package diagnose

import (
	"fmt"
	"math"
	"slices"

	"github.com/fullbore-go/fullbore/internal/output/figure"
)

var (
	dialFunctions  = []string{"net.(*Dialer).Dial", "net.(*sysDialer).", "net/http.(*Transport).dialConn", "crypto/tls.(*Conn).clientHandshake"}
	closeFunctions = []string{"net.(*netFD).Close"}
)

// connectionChurn finds outgoing connections that are opened and closed at a high rate.
func (a *analysis) connectionChurn() []*candidate {
	if a.trace == nil {
		return a.churnInProfiles()
	}
	dials := a.dials()
	sites := sitesOf(&a.program, a.belowTransport(dials))
	// A pool that is still filling dials too, but closes nothing.
	if len(sites) == 0 || sites[0].amount < 10 || a.perTraceSecond(sites[0].amount) < 20 || a.callsUnder(closeFunctions...) < sites[0].amount/3 {
		return nil
	}
	s := sites[0]
	c := a.churnAt(s)
	c.samples = dials
	c.Evidence = fmt.Sprintf("%s opens %s connections a second", s, figure.Number(a.perTraceSecond(s.amount)))
	c.Share, c.ShareOf = s.amount/dials.total(), "the connections opened"
	dialed := 1.0
	if requests := a.callsUnder("net/http.persistConnWriter."); requests > 0 && s.stack.Has("net/http.", "net/http/httputil.") {
		dialed = min(1, s.amount/requests)
		if dialed < 0.02 {
			return nil
		}
		c.Evidence += fmt.Sprintf(", for %s requests a second", figure.Number(a.perTraceSecond(requests)))
		c.Share, c.ShareOf = dialed, "outgoing requests"
	}
	c.Evidence += fmt.Sprintf(", and the process closes %s.", figure.Number(a.perTraceSecond(a.callsUnder(closeFunctions...))))
	if spent := a.churnCPU(); spent > 0 {
		c.Evidence += fmt.Sprintf(" Dialling and closing take %s of the CPU time.", figure.Percent(spent))
	}
	// The profile misses the peer's half of a handshake and the round trips, which are most of the price.
	c.Cost = max(2*a.churnCPU(), 0.5*dialed)
	if dialed < 0.1 && a.churnCPU() < 0.05 {
		c.explains = nil
	}
	return []*candidate{c}
}

// dials counts the trace's calls of connect.
func (a *analysis) dials() (dials sampleSet) {
	for _, call := range a.syscalls() {
		if call.Stack.Has("syscall.Connect", "syscall.connect", "syscall.ConnectEx") {
			// net/http dials on a goroutine of its own, whose origin leads back to the caller.
			dials = append(dials, sample{stack: slices.Concat(call.Stack, call.Origin), amount: float64(call.Count)})
		}
	}
	return dials
}

// belowTransport cuts off what a Transport calls, so that the blame falls on the request and not on a DialContext.
func (a *analysis) belowTransport(dials sampleSet) (cut sampleSet) {
	for _, s := range dials {
		if i := s.stack.Index("net/http.(*Transport).dialConn"); i >= 0 && a.blamedLine(s.stack[i:]).Function != "" {
			s.stack = s.stack[i:]
		}
		if i := s.stack.Index("net/http/httputil."); i >= 0 && a.blamedLine(s.stack).Function == "" {
			s.stack = s.stack[i:] // a ReverseProxy that is itself the handler
		}
		cut = append(cut, s)
	}
	return cut
}

func (a *analysis) churnCPU() float64 {
	if a.cpu.total() < minCPU {
		return 0
	}
	return a.cpu.shareUnder(slices.Concat(dialFunctions, closeFunctions)...)
}

// churnInProfiles works without a trace. A profile does not link a dial to its caller, so it reports the line that makes
// the most requests.
func (a *analysis) churnInProfiles() []*candidate {
	m, of := a.cpu, "CPU time"
	if m.total() < minCPU {
		m, of = a.allocated, "allocated bytes"
	}
	share := m.shareUnder(dialFunctions...)
	significant := m.total() >= 32*mebibyte
	if a.usage.known {
		significant = a.usesEnoughCPU()
	}
	if share < 0.08 || !significant {
		return nil
	}
	all := slices.Concat(m, toSamples(a.lastSnapshot()))
	s := a.topSite(m.under(dialFunctions...))
	if m.shareUnder("net/http.(*Transport).dialConn") > share/2 {
		s = a.topSite(all.under("net/http.(*Transport).roundTrip"))
	}
	c := a.churnAt(s)
	c.Share, c.ShareOf = share, of
	c.Cost = max(2*a.churnCPU(), share)
	c.Evidence = fmt.Sprintf("Opening connections takes %s of %s.", figure.Percent(share), of)
	return []*candidate{c}
}

func (a *analysis) churnAt(s *site[sample]) *candidate {
	c := &candidate{Finding: s.finding(ConnectionChurn)}
	callers := toSamples(a.waits).under("net/http.(*Transport).roundTrip").total()
	switch {
	case s.stack.Has("database/sql."):
		c.Advice = "Raise SetMaxIdleConns to match SetMaxOpenConns: database/sql keeps only 2 idle connections unless told otherwise."
	case s.stack.Has("net/http.(*Transport).", "net/http/httputil.") || s.stack == nil:
		c.Advice = fmt.Sprintf("Set the Transport's MaxIdleConnsPerHost (2 by default) and MaxIdleConns above the number of callers, say %.0f, or use httppool.New(). "+
			"Share one Transport, and read each body to its end before closing it.", math.Exp2(math.Ceil(math.Log2(max(128, 2*callers)))))
	default:
		c.Advice = "Keep connections open and reuse them from a pool. For gRPC, share one client, or use grpcpool.New."
	}
	c.explains = func(other *candidate) bool { return a.churnExplains(c, other) }
	return c
}

// churnExplains reports whether another finding is a symptom of churn. Every new connection brings goroutines with new
// stacks, buffers, a wait for the dial, and contention for the pool's lock.
func (a *analysis) churnExplains(churn, other *candidate) bool {
	inClient := other.Stack.Has("net/http.(*Transport).", "net/http.(*persistConn).") || other.Stack.Has(dialFunctions...)
	samePlace := inClient || other.Frame == churn.Frame
	heavy := churn.Cost >= 0.15 && !a.lacksHeadroom()
	switch other.Kind {
	case CPU:
		return true
	case LockContention, Allocation, SmallIO:
		return samePlace
	case Blocked:
		return samePlace || heavy && waitKindOf(other.Stack, "") == onSleep
	case StackGrowth, GC:
		return heavy
	default:
		return false
	}
}
