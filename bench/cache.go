package main

import (
	"bufio"
	"container/list"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fullbore-go/fullbore/internal/output/figure"
)

const (
	defaultCacheMemory = 256 << 20
	// cachedHeadSize is about what the origin's headers and a URL add to an object.
	cachedHeadSize = 250
)

// startCacheOrigin runs nginx with a cacheable file at each target, whatever its query.
func (r *rig) startCacheOrigin(sizes map[string]int) (_ *server, err error) {
	s := struct {
		site
		Folder string
	}{site{Capacity: usualCapacity}, filepath.Join(r.dir, "site")}
	for target, size := range sizes {
		if err := writeDeployed(s.Folder, target, size); err != nil {
			return nil, err
		}
	}
	s.Listen, err = freeAddress()
	if err != nil {
		return nil, err
	}
	return r.startFromFile(r.cores.support, s.Listen, "cache-origin.conf", s, r.nginxCommand("nginx")...)
}

func (r *rig) startCache(origin string, memory int) (*server, error) {
	const config = "cache: {memory: %dKiB, max_object: 2MiB}\nupstreams: {origin: {servers: ['http://%s']}}\nroutes: [{upstream: origin, cache: true}]\n"
	return r.startConfigured(fmt.Sprintf(config, memory>>10, origin))
}

// startVarnish returns the child that serves requests, which ends with its parent.
func (r *rig) startVarnish(s site) (*server, error) {
	parent, err := r.serve(r.cores.subject, s.Listen, "varnishd", "-F", "-j", "none", "-T", "none", "-n", filepath.Join(r.dir, "varnish"),
		"-a", s.Listen, "-b", s.Origin, "-s", "malloc,256m", "-p", "thread_pools=1", "-p", "thread_pool_min=300")
	if err != nil {
		return nil, err
	}
	// Until the child answers, the parent's children may be the compiler's.
	if _, err := r.fetchAll(parent, 1, 1, func(int) string { return smallTarget }, int(r.reply)); err != nil {
		return nil, err
	}
	children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", parent.process.Pid))
	if err != nil {
		return nil, err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(children)))
	if err != nil {
		return nil, fmt.Errorf("varnishd should have one child, and has %q", children)
	}
	child, err := os.FindProcess(pid)
	return &server{address: s.Listen, process: child}, err
}

// cacheHits compares the caches on one object.
func cacheHits(t traffic, bar float64) func(*rig) error {
	return func(r *rig) error {
		// HAProxy and Varnish pass on any request that has credentials.
		r.headers = slices.DeleteFunc(slices.Clone(r.headers), func(h string) bool { return strings.HasPrefix(h, "Authorization:") })
		sizes := map[string]int{smallTarget: int(r.reply), bulkTarget: bulkSize}
		origin, err := r.startCacheOrigin(sizes)
		if err != nil {
			return err
		}
		var contenders []contender
		for _, cache := range []proxy{
			{name: "fullbore", start: func(r *rig, s site) (*server, error) { return r.startCache(s.Origin, defaultCacheMemory) }},
			{name: "nginx", start: func(r *rig, s site) (*server, error) {
				return r.startFromFile(r.cores.subject, s.Listen, "cache-nginx.conf", s, r.nginxCommand("nginx")...)
			}},
			{name: "HAProxy", start: func(r *rig, s site) (*server, error) {
				return r.startFromFile(r.cores.subject, s.Listen, "cache-haproxy.cfg", s, "haproxy", "-db", "-f")
			}},
			{name: "Varnish", start: (*rig).startVarnish},
		} {
			s := site{traffic: t, Origin: origin.address, Capacity: usualCapacity}
			s.Listen, err = freeAddress()
			if err != nil {
				return err
			}
			server, err := cache.start(r, s)
			if err != nil {
				return err
			}
			for target, size := range sizes {
				if _, err := r.fetchAll(server, 1, 2, func(int) string { return target }, size); err != nil {
					return fmt.Errorf("with %s: %w", cache.name, err)
				}
			}
			contenders = append(contenders, r.through(cache.name, server, t))
		}
		origin.stop() // so that only a hit succeeds
		return r.compare(bar, contenders...)
	}
}

// cacheMemory floods a new gateway with objects of each size.
func cacheMemory(memory int) func(*rig) error {
	return func(r *rig) error {
		origin, err := r.startCacheOrigin(map[string]int{"/200": 200, "/10000": 10_000, "/1000000": 1_000_000})
		if err != nil {
			return err
		}
		for _, size := range []int{1_000_000, 10_000, 200} {
			gateway, err := r.startCache(origin.address, memory)
			if err != nil {
				return err
			}
			before, err := residentBytes(gateway.process)
			if err != nil {
				return err
			}
			objects := 10 * memory / (size + cachedHeadSize)
			target := func(i int) string { return fmt.Sprintf("/%d?%d", size, i) }
			if _, err := r.fetchAll(gateway, 32, objects, target, size); err != nil {
				return err
			}
			peak, err := peakResidentBytes(gateway.process)
			if err != nil {
				return err
			}
			hits, err := r.fetchAll(gateway, 1, 2, func(int) string { return target(objects) }, size)
			if err != nil || hits != 1 {
				return errors.Join(err, errors.New("the full cache did not store one more object"))
			}
			r.noteUnder(fmt.Sprintf("%d bodies of %d bytes, growth of resident memory", objects, size), peak-before, float64(memory)*4/3, figure.Bytes)
			gateway.stop()
		}
		return nil
	}
}

// cacheHitRatio gives the gateway and a model of LRU the same requests.
func cacheHitRatio(requests int) func(*rig) error {
	return func(r *rig) error {
		const size = 10_000
		capacity := requests / 100
		origin, err := r.startCacheOrigin(map[string]int{"/object": size})
		if err != nil {
			return err
		}
		gateway, err := r.startCache(origin.address, capacity*size)
		if err != nil {
			return err
		}
		trace := skewedWithScans(requests, capacity)
		hits, err := r.fetchAll(gateway, 1, requests, func(i int) string { return fmt.Sprint("/object?", trace[i]) }, size)
		if err != nil {
			return err
		}
		plain := lruHits(trace, capacity)
		r.note("hit ratio", fmt.Sprintf("%.1f%% (LRU %.1f%%)", 100*float64(hits)/float64(requests), 100*float64(plain)/float64(requests)))
		r.noteAtLeast("hits over those of LRU", []float64{float64(hits) / float64(plain)}, 1)
		return nil
	}
}

// skewedWithScans draws objects by a Zipf law. After each four times the capacity, it scans half as many new ones.
func skewedWithScans(requests, capacity int) []int {
	popular := 10 * capacity
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.01, 1, uint64(popular-1))
	trace := make([]int, requests)
	for i := range trace {
		if i/capacity%6 < 4 {
			trace[i] = int(zipf.Uint64())
		} else {
			trace[i] = popular + i
		}
	}
	return trace
}

func lruHits(trace []int, capacity int) (hits int) {
	recent, places := list.New(), map[int]*list.Element{}
	for _, object := range trace {
		if place, found := places[object]; found {
			hits++
			recent.MoveToFront(place)
			continue
		}
		places[object] = recent.PushFront(object)
		if recent.Len() > capacity {
			delete(places, recent.Remove(recent.Back()).(int))
		}
	}
	return hits
}

// fetchAll gets so many targets, checks the size of each body, and counts those that fullbore calls hits.
func (r *rig) fetchAll(from *server, connections, requests int, target func(int) string, size int) (int, error) {
	var next, hits atomic.Int64
	group, ctx := errgroup.WithContext(r.ctx)
	for range connections {
		group.Go(func() error {
			c, err := net.Dial("tcp", from.address)
			if err != nil {
				return err
			}
			defer c.Close()
			replies := bufio.NewReaderSize(c, 64<<10)
			for i := int(next.Add(1)) - 1; i < requests && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				hit, err := fetchOn(c, replies, target(i), size)
				if err != nil {
					return err
				}
				if hit {
					hits.Add(1)
				}
			}
			return ctx.Err()
		})
	}
	err := group.Wait()
	return int(hits.Load()), err
}

// fetchOn does without a Transport, whose goroutines would double the time that millions of requests take.
func fetchOn(c net.Conn, replies *bufio.Reader, target string, size int) (hit bool, err error) {
	if err := c.SetDeadline(time.Now().Add(longestLap)); err != nil {
		return false, err
	}
	if _, err := fmt.Fprintf(c, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", target, c.RemoteAddr()); err != nil {
		return false, err
	}
	reply, err := http.ReadResponse(replies, nil)
	if err != nil {
		return false, err
	}
	defer reply.Body.Close()
	n, err := io.Copy(io.Discard, reply.Body)
	if err != nil || reply.StatusCode != http.StatusOK || n != int64(size) {
		return false, errors.Join(err, fmt.Errorf("%s gave %s and %d bytes, not %d", target, reply.Status, n, size))
	}
	return strings.Contains(reply.Header.Get("Cache-Status"), "; hit"), nil
}
