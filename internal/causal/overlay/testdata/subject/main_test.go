package main

import "testing"

func BenchmarkInlined(b *testing.B) {
	b.Run("loop", func(b *testing.B) {
		for b.Loop() {
			sink += inlined(sink)
		}
	})
}
