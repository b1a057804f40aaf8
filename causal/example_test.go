package causal_test

import (
	"fmt"
	"strings"

	"github.com/fullbore-go/fullbore/causal"
)

func ExampleProgress() {
	for _, word := range []string{"one", "two"} {
		fmt.Println(strings.ToUpper(word))
		causal.Progress("word")
	}
	// Output:
	// ONE
	// TWO
}

// A span that travels with a job includes the job's wait in the queue.
func ExampleBegin() {
	type job struct {
		word string
		span causal.Span
	}
	queue := make(chan job, 8)
	go func() {
		defer close(queue)
		queue <- job{"one", causal.Begin("job")}
	}()
	for j := range queue {
		fmt.Println(strings.ToUpper(j.word))
		j.span.End()
	}
	// Output: ONE
}
