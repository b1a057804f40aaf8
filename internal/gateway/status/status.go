// Package status draws a gateway's live status page, which leads from what is slow or failing to the server, the
// phase and sample requests. It reads the counters only while somebody is looking, so an unwatched page costs nothing.
package status

import (
	"bytes"
	"net/http"
	"sync"
	"time"

	"github.com/fullbore-go/fullbore/internal/gateway/metrics"
)

// A Page is an http.Handler. Its script asks for the whole page again, so there is one way to draw it.
type Page struct {
	fill    func(*metrics.Snapshot)
	ready   func() bool
	started time.Time

	mu      sync.Mutex
	history history
}

// New makes the page of a gateway, which is draining once ready returns false.
func New(fill func(*metrics.Snapshot), ready func() bool, started time.Time) *Page {
	return &Page{fill: fill, ready: ready, started: started}
}

func (p *Page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	v := p.currentView()
	v.ready = p.ready()
	v.started = p.started
	v.focus = focusOf(r.URL.Query())
	document := v.page()
	var body bytes.Buffer
	if err := document.Write(&body); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", document.Policy()+"; frame-ancestors 'self'")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = body.WriteTo(w)
}

// currentView shares its readings among viewers, so that many viewers cost the loops no more than one.
func (p *Page) currentView() view {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.history.age(time.Now()) > window {
		p.history.restart(read(p.fill))
		time.Sleep(shortestStep) // a rate needs two readings
	}
	if p.history.age(time.Now()) >= shortestStep {
		p.history.add(read(p.fill))
	}
	return p.history.view()
}
