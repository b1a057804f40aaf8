package load

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/fullbore-go/fullbore/internal/load/loadtest"
	"github.com/fullbore-go/fullbore/internal/load/result"
	"github.com/fullbore-go/fullbore/internal/load/scenario"
	"github.com/fullbore-go/fullbore/internal/output/exit"
)

// A Scenario is a [Target] written in Go. Options and results count its iterations as requests.
type Scenario struct {
	// Name is the title of its reports.
	Name string

	// User is the life of one virtual user, on a goroutine of its own. Its variables are the user's state:
	//
	//	func(u *load.User) error {
	//		// Set up, before the clock starts.
	//		for u.Next() {
	//			// One iteration.
	//		}
	//		return nil
	//	}
	//
	// Returning from within the loop ends the iteration, as a failure if there is an error, and a new
	// user takes this one's place. So does a panic, whose stack is reported.
	User func(u *User) error

	// Transport, if not nil, is cloned for each user's Client. The default uses no proxy, and HTTP/2
	// where a server offers it under TLS.
	Transport *http.Transport
}

// transport returns one that the caller may change and clone.
func (s Scenario) transport() *http.Transport {
	const idleForEachHost = 16 // for a user that fetches several things at once
	if s.Transport == nil {
		return &http.Transport{ForceAttemptHTTP2: true, MaxIdleConnsPerHost: idleForEachHost}
	}
	// A clone offers HTTP/2 if the original speaks it, but would not speak it itself on seeing that TLS configuration.
	t := s.Transport.Clone()
	t.ForceAttemptHTTP2 = t.ForceAttemptHTTP2 || s.Transport.TLSNextProto["h2"] != nil
	return t
}

func (s Scenario) subject(context.Context) (*loadtest.Subject, error) {
	if s.User == nil {
		return nil, exit.BadInputf("the scenario has no User function")
	}
	return &loadtest.Subject{
		Protocol:  &scenario.Protocol{Script: s.play, Transport: s.transport()},
		About:     result.Settings{Target: cmp.Or(s.Name, "Scenario"), Protocol: "Go scenario", Scenario: true},
		NoStreams: errors.New("a user runs one iteration at a time; raise -c for more users"),
	}, nil
}

func (s Scenario) play(u *scenario.User) error { return s.User(&User{u}) }

// A User is one virtual user of a [Scenario]. Next and Think belong to its own goroutine; the other
// methods may be called from any, during the iteration.
type User struct{ user *scenario.User }

// Next ends the current iteration, waits until another is due, and reports whether there is one. An
// iteration succeeds unless a step or a check in it failed, or it outlasted the timeout.
func (u *User) Next() bool { return u.user.Next() }

// Step calls do with the user's context, and counts its time and outcome under name. If do returns
// an error or fails a check, the step and the iteration have failed, and Step returns an error that
// names the step. Steps may nest. Names after the first 100 are counted together.
//
// At a fixed rate, an iteration's first step is timed from the planned start. Once the iteration has
// timed out, Step returns an error without calling do.
func (u *User) Step(name string, do func(ctx context.Context) error) error {
	return u.user.Step(name, do)
}

// Check returns ok. If that is false, it fails the iteration and the step that began last and has
// not ended, and the failure is counted as "check: name".
func (u *User) Check(name string, ok bool) bool { return u.user.Check(name, ok) }

// Think waits as a person would. The time counts neither as latency nor toward the timeout.
func (u *User) Think(d time.Duration) { u.user.Think(d) }

// Client returns an HTTP client with this user's own cookies and connections. A request that has no
// context gets the user's. A status such as 500 is a failure only if the scenario makes it one.
func (u *User) Client() *http.Client { return u.user.Client() }

// Context ends when the current iteration times out, or the run stops without it. Later iterations
// then get a new one. A user that does not come back to Next soon after is left behind and replaced.
func (u *User) Context() context.Context { return u.user.Context() }

// ID numbers the users from 0, over all shards. A user that replaces another has the same ID.
func (u *User) ID() int { return u.user.ID() }

// Iteration returns a number that no other iteration has, of any user or shard. It is 0 before the first Next.
func (u *User) Iteration() uint64 { return u.user.Iteration() }
