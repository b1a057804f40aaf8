package accesslog

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestTwoWritersOfAPipeKeepTheirLinesWhole(t *testing.T) {
	const batches, linesInBatch = 20, 1000
	reader, writer, err := os.Pipe()
	testenv.Must(t, err)
	defer reader.Close()
	lines := []string{strings.Repeat("a", 250) + "\n", strings.Repeat("b", 170) + "\n"}
	var writers sync.WaitGroup
	for _, line := range lines {
		to, err := Open(fmt.Sprint("/proc/self/fd/", writer.Fd())) // a handle of its own, as another process has
		testenv.Must(t, err)
		writers.Go(func() {
			defer to.Close()
			for range batches {
				_, _ = io.WriteString(to, strings.Repeat(line, linesInBatch))
			}
		})
	}
	go func() {
		writers.Wait()
		_ = writer.Close()
	}()
	text, err := io.ReadAll(reader)
	testenv.Must(t, err)
	for _, line := range lines {
		if got := strings.Count(string(text), line); got != batches*linesInBatch {
			t.Errorf("%d of %d lines are whole", got, batches*linesInBatch)
		}
	}
}
