package acme

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/caddyserver/certmagic"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

// A host keeps the certificate of one name, on a goroutine of its own.
type host struct {
	name      string
	authority *authority
	status    atomic.Pointer[status]

	stop            context.CancelFunc
	started         bool // belongs to the callers of proceed, which come one at a time
	wake            chan struct{}
	loaded, stopped chan struct{}

	// The rest belongs to the goroutine.
	retry backOff
	// stored is the leaf that was last read from this authority's storage, or nil.
	stored *x509.Certificate
	// wasDamaged says that the files made no certificate at the last attempt either.
	wasDamaged bool
}

// A status is what handshakes and reports see of a host. It never changes.
type status struct {
	config.ManagedCertificate
	certificate *tls.Certificate
}

// startHost reads what is stored, and then waits for proceed. former is the same name under other settings,
// or nil. Its certificate serves until there is a new one.
func startHost(ctx context.Context, name string, a *authority, former *host) *host {
	h := &host{name: name, authority: a, wake: make(chan struct{}, 1), loaded: make(chan struct{}), stopped: make(chan struct{})}
	first := status{ManagedCertificate: config.ManagedCertificate{Host: name}}
	if former != nil {
		first = *former.status.Load()
		first.Failure = nil
	}
	h.status.Store(&first)
	ctx, h.stop = context.WithCancel(ctx)
	go h.run(ctx)
	return h
}

// proceed has a host that is new, or whose last attempt failed, make one now. It never blocks.
func (h *host) proceed() {
	if h.started && h.status.Load().Failure == nil {
		return
	}
	h.started = true
	select {
	case h.wake <- struct{}{}:
	default:
	}
}

func (h *host) run(ctx context.Context) {
	defer close(h.stopped)
	_ = h.load(ctx) // the first attempt meets the same error, and reports it
	close(h.loaded)
	select {
	case <-ctx.Done():
		return
	case <-h.wake:
	}
	for ctx.Err() == nil {
		if h.retry.remaining(time.Now()) == 0 {
			h.attempt(ctx)
		} else {
			h.lookForReplicasWork(ctx)
		}
		h.sleep(ctx)
	}
}

func (h *host) sleep(ctx context.Context) {
	wait := checkInterval(h.stored)
	if h.retry.failures > 0 {
		wait = min(wait, h.retry.remaining(time.Now()))
	}
	select {
	case <-ctx.Done():
	case <-time.After(wait):
	case <-h.wake:
		h.retry.next = time.Time{}
	}
}

// lookForReplicasWork ends the back-off if a new certificate has appeared in the storage.
func (h *host) lookForReplicasWork(ctx context.Context) {
	before := h.stored
	err := h.load(ctx)
	if err == nil && h.stored != before {
		h.succeed()
	}
}

func (h *host) attempt(ctx context.Context) {
	err := h.refresh(ctx)
	switch {
	case ctx.Err() != nil:
	case err == nil:
		h.succeed()
	default:
		wait := h.retry.fail(time.Now(), err, h.stored)
		h.setFailure(err)
		h.authority.log.Error("cannot get a certificate", "host", h.name, "error", err, "retry_in", wait)
	}
}

func (h *host) succeed() {
	h.retry = backOff{}
	h.setFailure(nil)
}

func (h *host) setFailure(err error) {
	next := *h.status.Load()
	next.Failure = err
	h.status.Store(&next)
}

// refresh orders a certificate if the storage has none, or one that is due, and then serves what it holds.
func (h *host) refresh(ctx context.Context) error {
	if err := h.loadOrDiscard(ctx); err != nil {
		return err
	}
	if err := h.authority.orders.Acquire(ctx, 1); err != nil {
		return err
	}
	defer h.authority.orders.Release(1)
	source := &issuer{authority: h.authority}
	if h.retry.failures == 0 { // a CA that does not know the certificate refuses to replace it
		source.replaces = h.stored
	}
	err := h.authority.certmagic(source).ManageSync(ctx, []string{h.name})
	if source.failure != nil {
		return source.failure // err says the same behind three prefixes
	}
	if err != nil {
		return err
	}
	return h.load(ctx)
}

// loadOrDiscard removes files that make no certificate, so that another is ordered. It takes a second look first,
// since the key and the chain also fail to match while a replica is replacing them.
func (h *host) loadOrDiscard(ctx context.Context) error {
	err := h.load(ctx)
	_, unreadable := errors.AsType[*fs.PathError](err)
	damaged := err != nil && !unreadable && ctx.Err() == nil
	persists := damaged && h.wasDamaged
	h.wasDamaged = damaged
	switch {
	case err == nil, errors.Is(err, fs.ErrNotExist):
		return nil
	case persists:
		h.authority.log.Warn("discarding a damaged certificate", "host", h.name, "error", err)
		return h.authority.storage.Delete(ctx, certmagic.StorageKeys.CertsSitePrefix(h.authority.key, h.name))
	}
	return fmt.Errorf("reading the storage: %w", err)
}

// load puts the stored certificate in service.
func (h *host) load(ctx context.Context) error {
	a := h.authority
	if err := a.loads.Acquire(ctx, 1); err != nil {
		return err
	}
	defer a.loads.Release(1)
	found, err := a.certmagic(&issuer{authority: a}).CacheManagedCertificate(ctx, h.name)
	if err != nil {
		return err
	}
	if h.stored != nil && h.stored.Equal(found.Leaf) {
		return nil
	}
	if err := found.Leaf.VerifyHostname(h.name); err != nil {
		return err
	}
	chain, err := x509.ParseCertificates(bytes.Join(found.Certificate.Certificate, nil))
	if err != nil {
		return err
	}
	h.stored = found.Leaf
	file := a.storage.Filename(certmagic.StorageKeys.SiteCert(a.key, h.name))
	h.status.Store(&status{config.ManagedCertificate{Host: h.name, File: file, Chain: chain}, &found.Certificate})
	return nil
}
