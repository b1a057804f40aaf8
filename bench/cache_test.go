//go:build linux

package main

import (
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestEveryCacheServesHits(t *testing.T) {
	testenv.Program(t, "varnishd")
	fullbore, err := findFullbore(t.Context(), "", t.TempDir())
	testenv.Must(t, err)
	book, err := onRig(t, fullbore, cacheHits(traffic{requests: 16, Bulk: true}, 0))
	if err != nil || len(book.comparisons[0].peers) != 3 || book.comparisons[0].ours.costs[0] <= 0 {
		t.Errorf("%v\n%s", err, book.markdown())
	}
}

func TestLRUForgetsTheLeastRecent(t *testing.T) {
	if hits := lruHits([]int{1, 2, 1, 3, 1, 2}, 2); hits != 2 {
		t.Errorf("got %d hits", hits)
	}
}
