package export

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
)

// The manual's rows for the metrics themselves are checked against a running gateway, in deploy.
func TestManualHasEveryCause(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/metrics.md")
	if err != nil {
		t.Fatal(err)
	}
	for cause := message.Finished + 1; cause < message.CauseCount; cause++ {
		if row := fmt.Sprintf("| `%s` | %d |", cause, cause.Status()); !strings.Contains(string(manual), row) {
			t.Errorf("docs/metrics.md lacks the row %s", row)
		}
	}
}
