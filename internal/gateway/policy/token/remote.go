package token

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/tlscompat"
)

const (
	// FetchTimeout bounds one request for keys.
	FetchTimeout = 5 * time.Second
	// Tokens with unknown key ids cause up to askBurst fetches at once, and then one each askEvery.
	askEvery = 5 * time.Second
	askBurst = 2
	// maxAwaiting bounds the tokens that wait for a fetch, so that they cannot crowd out the others.
	maxAwaiting = 1024
	// After a failure the next fetch comes in firstRetry, which doubles up to lastRetry.
	firstRetry, lastRetry = 500 * time.Millisecond, 30 * time.Second
)

// A Remote is a Source that follows a JWKS server. While fetches fail, the last keys stay in force.
type Remote struct {
	ctx     context.Context
	request *http.Request
	client  *http.Client
	log     *slog.Logger
	keys    atomic.Pointer[Keys]
	stop    chan struct{}
	tried   <-chan struct{}
	text    []byte // that keys were read from; owned by the fetch in progress

	mu       sync.Mutex
	fetching chan struct{} // closed when the fetch in progress is over, and nil if there is none
	awaiting int
	askedTo  time.Time // when the fetches that tokens caused have been paid for
	err      error     // of the last fetch
}

// Follow fetches keys now and at each interval until Stop. The end of ctx also cuts a fetch short.
func Follow(ctx context.Context, address string, client *http.Client, interval time.Duration, log *slog.Logger) (*Remote, error) {
	request, err := http.NewRequest(http.MethodGet, address, nil)
	if err != nil {
		return nil, errors.New("jwks_url is not a URL")
	}
	request.Header.Set("Accept", "application/jwk-set+json, application/json")
	r := &Remote{ctx: ctx, request: request, client: client, log: log.With("jwks", request.URL.Host), stop: make(chan struct{})}
	r.tried = r.startFetch()
	go r.follow(r.tried, interval)
	return r, nil
}

// Tried is closed once the first fetch is over, whether or not it worked.
func (r *Remote) Tried() <-chan struct{} { return r.tried }

// Stop ends the regular fetches.
func (r *Remote) Stop() { close(r.stop) }

// Current returns the keys of the last good fetch.
func (r *Remote) Current() *Keys { return r.keys.Load() }

func (r *Remote) follow(fetched <-chan struct{}, interval time.Duration) {
	defer r.client.CloseIdleConnections()
	for retry := firstRetry; ; {
		<-fetched
		pause := interval
		r.mu.Lock()
		if r.err != nil {
			pause, retry = min(retry, interval), min(2*retry, lastRetry)
		} else {
			retry = firstRetry
		}
		r.mu.Unlock()
		select {
		case <-r.stop:
			return
		case <-time.After(pause):
		}
		r.mu.Lock()
		fetched = r.startFetch()
		r.mu.Unlock()
	}
}

// startFetch joins the fetch in progress, or starts one. The caller holds the lock.
func (r *Remote) startFetch() <-chan struct{} {
	if r.fetching != nil {
		return r.fetching
	}
	r.fetching = make(chan struct{})
	fetched := r.fetching
	go func() {
		err := r.fetch()
		if err != nil && r.ctx.Err() == nil {
			r.log.Warn("cannot fetch the keys for tokens", "error", err, "has_older_keys", r.Current() != nil)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.fetching, r.err = nil, err
		close(fetched)
	}()
	return fetched
}

var errCrowded = errors.New("too many tokens are waiting for keys")

func (r *Remote) renew(stale *Keys) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.Current() != stale:
		return nil
	case r.awaiting == maxAwaiting:
		return errCrowded
	case r.fetching == nil && !r.mayAsk():
		return r.err
	}
	fetched := r.startFetch()
	r.awaiting++
	r.mu.Unlock()
	<-fetched
	r.mu.Lock()
	r.awaiting--
	return r.err
}

func (r *Remote) mayAsk() bool {
	debt := max(time.Until(r.askedTo), 0)
	if debt > (askBurst-1)*askEvery {
		return false
	}
	r.askedTo = time.Now().Add(debt + askEvery)
	return true
}

func (r *Remote) fetch() error {
	ctx, cancel := context.WithTimeout(r.ctx, FetchTimeout)
	defer cancel()
	reply, err := r.client.Do(r.request.Clone(ctx))
	if err != nil {
		return WithoutURL(err)
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(io.LimitReader(reply.Body, MaxKeysSize+1))
	switch {
	case reply.StatusCode != http.StatusOK:
		return fmt.Errorf("the server answered %d", reply.StatusCode)
	case err != nil:
		return err
	case len(text) > MaxKeysSize:
		return errors.New("the reply is more than 1MiB")
	case r.text != nil && bytes.Equal(text, r.text):
		return nil
	}
	keys, err := parseSet(bytes.TrimPrefix(text, []byte("\ufeff")))
	if err != nil {
		return err
	}
	if len(keys.list) == 0 { // the issuer has withdrawn them, so the old ones must go
		r.log.Warn("every token will be refused", "error", errNoKeys)
	}
	r.text = text
	r.keys.Store(keys)
	return nil
}

// WithoutURL returns the cause of an http.Client's error, since the URL in it may hold a secret.
// It adds the way out of a failed TLS handshake.
func WithoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return tlscompat.Explain(failure.Err, tlscompat.NoOption)
	}
	return err
}
