package main

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/pprof/profile"
	"golang.org/x/sync/errgroup"

	"github.com/fullbore-go/fullbore/gateway"
	"github.com/fullbore-go/fullbore/internal/output/figure"
)

const (
	profiledServerRole = "profiled-server"
	profiledLoops      = 8
	profiledSeconds    = 6
	loopFunction       = "github.com/fullbore-go/fullbore/internal/engine/loop.(*Loop).run"
)

// serveProfiled runs the gateway of a config file as serve does, and records every wait.
func serveProfiled(args []string) error {
	runtime.GOMAXPROCS(profiledLoops)
	runtime.SetMutexProfileFraction(1)
	runtime.SetBlockProfileRate(1)
	cfg, err := gateway.Load(args[0])
	if err != nil {
		return err
	}
	if _, err := gateway.Start(cfg, &gateway.Options{Dedicated: true}); err != nil {
		return err
	}
	select {}
}

// loopLocks profiles a plain route. A profile shows only the locks at which somebody waited, so a route
// whose loops do share one is profiled too, to show that such a lock would be seen.
func loopLocks(r *rig) error {
	origin, err := r.startHTTPOrigin(true)
	if err != nil {
		return err
	}
	plain, err := r.profileRoute(origin, "a plain route", "")
	if err != nil {
		return err
	}
	shared, err := r.profileRoute(origin, "one shared rate limit", "rate_limit: {rate: 1000000/s, by: client_ip}")
	if err != nil {
		return err
	}
	r.noteUnder("waits on the plain route, in both profiles", float64(plain), 1, figure.Number)
	if shared == 0 {
		return errors.New("nobody waited at the rate limit's lock either, so these profiles prove nothing")
	}
	return nil
}

// profileRoute notes where the loops waited under steady load, and returns how often that was outside the runtime.
func (r *rig) profileRoute(origin, name, keys string) (waits int64, err error) {
	free, err := freeAddresses(2)
	if err != nil {
		return 0, err
	}
	file, err := r.write("fullbore.yaml", fmt.Appendf(nil,
		"listen: '%s'\nadmin: '%s'\nupstreams: {origin: {servers: 'http://%s'}}\nroutes: {upstream: origin, %s}", free[0], free[1], origin, keys))
	if err != nil {
		return 0, err
	}
	server, err := r.serve(r.cores.subject, free[1], r.onBothCores(r.role(profiledServerRole, file))...)
	if err != nil {
		return 0, err
	}
	defer server.stop()

	var group errgroup.Group
	kinds, profiles := []string{"mutex", "block"}, make([]*profile.Profile, 2)
	for i, kind := range kinds {
		group.Go(func() (err error) {
			profiles[i], err = r.profileAfterWarmUp(free[1], kind)
			return err
		})
	}
	result, loadErr := r.load(append(r.headerFlags(),
		"http://"+free[0]+smallTarget, "-c", strconv.Itoa(r.connections), "--warmup", "1s", "-d", strconv.Itoa(profiledSeconds+1))...)
	if err := errors.Join(group.Wait(), loadErr); err != nil {
		return 0, err
	}
	if result.Failed > 0 || result.Requests == 0 {
		return 0, fmt.Errorf("%d of %d requests failed", result.Failed, result.Requests)
	}
	r.note(name+": requests while profiled, about", figure.Number(result.Goodput*profiledSeconds))
	for i, kind := range kinds {
		places := waitsOnLoops(profiles[i])
		r.note("places in its "+kind+" profile where a loop waited", strconv.Itoa(len(places)))
		for _, place := range slices.Sorted(maps.Keys(places)) {
			w := places[place]
			r.note("`"+place+"`", fmt.Sprintf("%d times, %s ms", w.count, figure.Number(float64(w.nanoseconds)/1e6)))
			if place != inRuntime {
				waits += w.count
			}
		}
	}
	return waits, nil
}

// profileAfterWarmUp leaves out the opening of connections, which one loop hands to the others by mail.
func (r *rig) profileAfterWarmUp(admin, kind string) (*profile.Profile, error) {
	time.Sleep(time.Second)
	request, err := http.NewRequestWithContext(r.ctx, http.MethodGet, fmt.Sprintf("http://%s/debug/pprof/%s?seconds=%d", admin, kind, profiledSeconds), nil)
	if err != nil {
		return nil, err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	return profile.Parse(reply.Body)
}

type waiting struct{ count, nanoseconds int64 }

// inRuntime stands for the locks of the scheduler and the allocator, which any Go program has.
const inRuntime = "runtime"

// waitsOnLoops sums the samples that were taken on a loop, by the function that used the lock or channel.
func waitsOnLoops(p *profile.Profile) map[string]waiting {
	places := map[string]waiting{}
	for _, sample := range p.Sample {
		var stack []string
		for _, location := range sample.Location {
			for _, line := range location.Line {
				stack = append(stack, line.Function.Name)
			}
		}
		if !slices.Contains(stack, loopFunction) {
			continue
		}
		place := inRuntime
		if !strings.HasPrefix(stack[0], "runtime.unlock") {
			place = path.Base(stack[slices.IndexFunc(stack, func(function string) bool { return strings.HasPrefix(function, "github.com/") })])
		}
		places[place] = waiting{places[place].count + sample.Value[0], places[place].nanoseconds + sample.Value[1]}
	}
	return places
}
