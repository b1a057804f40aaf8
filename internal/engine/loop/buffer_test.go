package loop

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"
)

func TestQueuesMatchAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var pool Pool
		var queues [3]Queue
		var models [3][]byte
		which := rapid.IntRange(0, len(queues)-1)
		t.Repeat(map[string]func(*rapid.T){
			"append": func(t *rapid.T) {
				i, p := which.Draw(t, "queue"), noise[rapid.IntRange(0, 999).Draw(t, "at"):][:rapid.IntRange(0, 3000).Draw(t, "size")]
				queues[i].Append(&pool, p)
				models[i] = append(models[i], p...)
			},
			"discard": func(t *rapid.T) {
				i := which.Draw(t, "queue")
				n := len(models[i]) - rapid.IntRange(0, len(models[i])).Draw(t, "left")
				queues[i].Discard(&pool, n)
				models[i] = models[i][n:]
			},
			"": func(t *rapid.T) {
				lent := 0
				for i, model := range models {
					lent += min(len(model), 1)
					if !bytes.Equal(queues[i].Bytes(), model) {
						t.Fatalf("queue %d differs", i)
					}
				}
				if pool.Lent() != lent {
					t.Fatalf("%d buffers are lent to %d queues with bytes", pool.Lent(), lent)
				}
			},
		})
	})
}
