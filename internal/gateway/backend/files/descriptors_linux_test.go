package files_test

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func isOpen(t *testing.T, root folder) bool {
	descriptors, err := filepath.Glob("/proc/self/fd/*")
	testenv.Must(t, err)
	return slices.ContainsFunc(descriptors, func(descriptor string) bool {
		target, _ := os.Readlink(descriptor) // it may have been closed since
		return strings.HasPrefix(target, root.path)
	})
}

func TestNoDescriptorOutlivesItsDownload(t *testing.T) {
	everyClient(t, func(t *testing.T, s *gatewaytest.Setup) {
		root := newFolder(t, nil)
		sparse(t, root, "a")
		g := s.Start("routes: {files: %q}", root)
		g.Get("/a", "Range: bytes=0-99999").WantStatus(206)
		g.Get("/a", "Range: bytes=0-9,20-29").WantStatus(206)
		testenv.Must(t, g.Open(g.Request(http.MethodGet, "/a", nil)).Close())
		g.AwaitMetric(0, "requests_in_flight")
		testenv.Eventually(t, "the file is closed", func() bool { return !isOpen(t, root) })
	})
}
