package acme

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestStartWaitsWhileTheStorageAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const slowHosts = 10
		s := Set{hosts: map[string]*host{"hung": {loaded: make(chan struct{})}}}
		for i := range slowHosts {
			h := &host{loaded: make(chan struct{})}
			s.hosts[fmt.Sprint(i)] = h
			time.AfterFunc(time.Duration(i+1)*time.Second, func() { close(h.loaded) })
		}
		began := time.Now()
		s.awaitLoads()
		if waited := time.Since(began); waited < slowHosts*time.Second || waited > slowHosts*time.Second+2*storageWait {
			t.Errorf("it waited %v", waited)
		}
	})
}
