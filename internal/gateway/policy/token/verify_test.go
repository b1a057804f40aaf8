package token

import (
	"context"
	"errors"
	"testing"
)

func TestTokenOfAClientThatLeftGivesUpItsTurn(t *testing.T) {
	for range cap(checking) {
		checking <- struct{}{}
		t.Cleanup(func() { <-checking })
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := NewVerifier(Secret(nil), Rules{}).Verify(ctx, "a.b.c"); !errors.Is(err, ErrUndecided) {
		t.Errorf("got %v, want %v", err, ErrUndecided)
	}
}
