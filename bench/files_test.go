//go:build linux

package main

import (
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestBothServersServeTheFiles(t *testing.T) {
	testenv.Program(t, "nginx")
	fullbore, err := findFullbore(t.Context(), "", t.TempDir())
	testenv.Must(t, err)
	for _, load := range []traffic{{requests: 16}, {requests: 16, Bulk: true, HTTP2: true, TLS: true}} {
		book, err := onRig(t, fullbore, servingFiles(load, 0))
		if err != nil || book.comparisons[0].ours.costs[0] <= 0 {
			t.Errorf("%+v: %v\n%s", load, err, book.markdown())
		}
	}
}
