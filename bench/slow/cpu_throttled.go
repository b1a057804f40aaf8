package main

import (
	"crypto/sha256"
	"net/http"
)

// hashing has no fault of its own: whoever starts it puts it under a quota, or does not.
func hashing() http.HandlerFunc {
	block := make([]byte, 256<<10)
	return func(w http.ResponseWriter, _ *http.Request) {
		sum := sha256.Sum256(block) // the fault
		_, _ = w.Write(sum[:])
	}
}
