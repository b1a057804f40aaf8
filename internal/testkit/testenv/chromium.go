package testenv

import (
	"context"
	"html"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"
)

// BodyInChromium opens a page in headless Chromium, with any further flags, and returns what its
// scripts left in its body.
func BodyInChromium(t testing.TB, url string, flags ...string) string {
	t.Helper()
	args := strings.Fields("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking " +
		"--disable-component-update --disable-sync --dump-dom")
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	args = append(append(args, flags...), "--user-data-dir="+t.TempDir(), url)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	dom, err := exec.CommandContext(ctx, Program(t, "chromium"), args...).Output()
	body := regexp.MustCompile(`(?s)<body>(.*)</body>`).FindSubmatch(dom)
	if err != nil || body == nil {
		t.Fatalf("chromium: %v\n%s", err, dom)
	}
	return html.UnescapeString(string(body[1]))
}
