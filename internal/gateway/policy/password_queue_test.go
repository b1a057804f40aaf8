package policy

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestFloodOfPasswordsHoldsOnePlaceInTheQueue(t *testing.T) {
	q := newPasswordQueue()
	q.hashing = make(chan struct{}, 1)
	q.hashing <- struct{}{}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var all sync.WaitGroup
	var order []string
	// ask returns once the check has passed as many lines as it can.
	ask := func(client, user string, lines int) {
		passed := make(chan bool, 3)
		all.Go(func() {
			q.run(ctx, netip.MustParseAddr(client), user, func() bool {
				passed <- true
				return false
			}, func() {
				order = append(order, user)
				if !slices.Contains(order, "other") {
					time.Sleep(5 * time.Millisecond) // like a hash, so that the other client has time to line up
				}
			})
		})
		for range lines {
			<-passed
		}
	}
	ask("2001:db8::1", "flood", 2)
	for range maxChecksOfClient - 1 {
		ask("2001:db8::2", "flood", 0)
	}
	testenv.Eventually(t, "the flood waits", func() bool {
		key := lineKey{client: netip.MustParsePrefix("2001:db8::/64")}
		defer q.leave(key)
		_, members := q.join(key)
		return members > maxChecksOfClient
	})
	q.run(ctx, netip.MustParseAddr("2001:db8::3"), "refused", nil, nil)
	ask("192.0.2.1", "other", 2)

	<-q.hashing
	all.Wait()
	if len(order) != maxChecksOfClient+1 || slices.Index(order, "other") > maxChecksOfClient/2 || len(q.lines) > 0 {
		t.Errorf("the other client came at %d of %d, and %d lines are left", slices.Index(order, "other"), len(order), len(q.lines))
	}
}
