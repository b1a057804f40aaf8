package logqueue

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestUnreadLogDropsCountsAndSaysSo(t *testing.T) {
	reader, writer := io.Pipe()
	log := Wrap(slog.New(slog.NewTextHandler(writer, nil)))
	const total = 2 * maxRecords
	for i := range total {
		Wrap(log.With("upstream", "app")).Info("line", "n", i)
		log.Debug("below the handler's level")
	}
	Flush(log) // gives up
	dropped := Dropped(log)
	if dropped < 2*total-maxRecords-1 {
		t.Errorf("only %d records were dropped", dropped)
	}
	lines := bufio.NewScanner(reader)
	for i := 0; lines.Scan() && !strings.Contains(lines.Text(), "dropped"); i++ {
		if want := fmt.Sprint("msg=line upstream=app n=", i); i < maxRecords/2 && !strings.HasSuffix(lines.Text(), want) {
			t.Fatalf("got %q, want %q", lines.Text(), want)
		}
	}
	if want := fmt.Sprint("lines=", dropped); !strings.HasSuffix(lines.Text(), want) {
		t.Errorf("the last line is %q, want %q", lines.Text(), want)
	}
}

type panickingHandler struct{ slog.Handler }

func (panickingHandler) Enabled(context.Context, slog.Level) bool  { return true }
func (panickingHandler) Handle(context.Context, slog.Record) error { panic("planted") }

func TestHandlerThatPanicsLosesOnlyItsRecords(t *testing.T) {
	log := Wrap(slog.New(panickingHandler{}))
	log.Info("first")
	log.Info("second")
	testenv.Eventually(t, "both count as dropped", func() bool { return Dropped(log) == 2 })
}
