package files_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/gateway/backend/files"
	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestChangesShowWithinASecond(t *testing.T) {
	top := newFolder(t, map[string]string{"v1/a": "one", "v2/a": "two", "site/edited": "old", "site/deleted": "old", "site/a.js": "old", "site/a.js.gz": "twin"})
	top.link("current", "v1")
	g := setUp(t).Start(`routes:
		- {match: {path_prefix: /current}, strip_prefix: true, files: %q}
		- {files: {root: %q, fallback: /none}}`, top.at("current"), top.at("site"))
	tag := g.Get("/edited").Want(200, "old").Header.Get("ETag")
	g.Get("/deleted").Want(200, "old")
	g.Get("/new/a").WantStatus(404)
	g.Get("/current/a").Want(200, "one")
	g.Get("/a.js", "Accept-Encoding: gzip").Want(200, "twin")

	top.write("site/a.js", "new", longAgo.Add(time.Millisecond))
	top.write("site/edited", "new", longAgo) // the same inode, size and time
	top.write("site/new/a", "new", longAgo)
	testenv.Must(t, os.Remove(top.at("site/deleted")))
	top.link("next", "v2")
	testenv.Must(t, os.Rename(top.at("next"), top.at("current")))
	time.Sleep(time.Second)

	g.Get("/edited", "If-None-Match: "+tag).Want(200, "new")
	g.Get("/deleted").WantStatus(404)
	g.Get("/new/a").Want(200, "new")
	g.Get("/current/a").Want(200, "two")
	g.Get("/a.js", "Accept-Encoding: gzip").Want(200, "new")
}

func TestLargeFileNeverHasItsFormerLength(t *testing.T) {
	root := newFolder(t, map[string]string{"a": pattern(1, 1<<20)})
	g := setUp(t).Start("routes: {files: %q}", root)
	g.Get("/a").Want(200, pattern(1, 1<<20))
	root.write("a", pattern(2, 1<<19), longAgo)
	g.Get("/a").Want(200, pattern(2, 1<<19))
	testenv.Must(t, os.Remove(root.at("a")))
	g.Get("/a").WantStatus(404)
}

// sparse makes a file that is too large for the buffers between the gateway and its client.
func sparse(t *testing.T, root folder, name string) (size int64) {
	size = 32 << 20
	root.write(name, "", longAgo)
	testenv.Must(t, os.Truncate(root.at(name), size))
	testenv.Must(t, os.Chtimes(root.at(name), longAgo, longAgo))
	return size
}

func TestFileThatChangesDuringADownload(t *testing.T) {
	everyClient(t, func(t *testing.T, s *gatewaytest.Setup) {
		root := newFolder(t, nil)
		g := s.Start("routes: {files: %q}", root)
		for name, change := range map[string]func(*os.File) error{
			"/truncated":   func(f *os.File) error { return f.Truncate(10) },
			"/overwritten": func(f *os.File) error { _, err := f.WriteAt([]byte("new"), 30<<20); return err },
			"/longer":      func(f *os.File) error { _, err := f.WriteAt([]byte("past the end"), 32<<20-4); return err },
		} {
			sparse(t, root, name)
			body := g.Open(g.Request(http.MethodGet, name, nil))
			f, err := os.OpenFile(root.at(name), os.O_WRONLY, 0)
			testenv.Must(t, err)
			testenv.Must(t, change(f))
			testenv.Must(t, f.Close())
			if n, err := io.Copy(io.Discard, body); err == nil {
				t.Errorf("%s: %d bytes passed for the whole file", name, n)
			}
		}
		size := sparse(t, root, "replaced")
		body := g.Open(g.Request(http.MethodGet, "/replaced", nil))
		root.write("next", "new", longAgo)
		testenv.Must(t, os.Rename(root.at("next"), root.at("replaced")))
		if n, err := io.Copy(io.Discard, body); n != size || err != nil {
			t.Errorf("a download of a replaced file ended after %d bytes with %v", n, err)
		}
		g.Get("/replaced").Want(200, "new")
	})
}

func TestLogIsServedWhileItGrows(t *testing.T) {
	everyClient(t, func(t *testing.T, s *gatewaytest.Setup) {
		root := newFolder(t, nil)
		g := s.Start("routes: {files: %q}", root)
		size := sparse(t, root, "log")
		log, err := os.OpenFile(root.at("log"), os.O_WRONLY|os.O_APPEND, 0)
		testenv.Must(t, err)
		defer log.Close()
		for range 2 { // the first download is of an old file, which is spliced
			body := g.Open(g.Request(http.MethodGet, "/log", nil))
			_, err = log.WriteString("line\n")
			testenv.Must(t, err)
			if n, err := io.Copy(io.Discard, body); n < size || err != nil {
				t.Errorf("the download ended after %d bytes with %v", n, err)
			}
		}
		time.Sleep(time.Second)
		g.Get("/log", "Range: bytes=-11").Want(206, "\x00line\nline\n")
	})
}

func TestFileIsNotServedBetweenItsTruncationAndItsWrite(t *testing.T) {
	root := newFolder(t, map[string]string{"a": "old"})
	g := setUp(t).Start("routes: {files: %q}", root)
	g.Get("/a").Want(200, "old")
	testenv.Must(t, os.Truncate(root.at("a"), 0))
	time.Sleep(time.Second) // for the cache to expire

	stall := files.StallDisk(root.path)
	reply := g.Go(g.Request(http.MethodGet, "/a", nil))
	for range 2 { // the file is seen empty before and after it is read
		gatewaytest.Receive(t, stall.Entered)
		stall.Step()
	}
	gatewaytest.Receive(t, stall.Entered)
	root.write("a", "new", longAgo)
	stall.Release()
	reply().Want(200, "new")
}

func TestSlowDiskStallsNoLoop(t *testing.T) {
	everyClient(t, func(t *testing.T, s *gatewaytest.Setup) {
		slow, fast := newFolder(t, nil), newFolder(t, map[string]string{"a": "fast"})
		g := s.Start(`routes:
			- {files: %[1]q}
			- {match: {path_prefix: /brief}, strip_prefix: true, files: %[1]q, timeouts: {response: 50ms}}
			- {match: {path: /a}, files: %[2]q}`, slow, fast)
		const requests = files.MaxRunning + 4
		for i := range requests {
			slow.write(fmt.Sprint(i), fmt.Sprint(i), longAgo)
		}
		size := sparse(t, slow, "large")
		download := g.Open(g.Request(http.MethodGet, "/large", nil))

		stall := files.StallDisk(slow.path)
		downloaded := make(chan int64)
		go func() {
			n, _ := io.Copy(io.Discard, download) // the count shows an error
			downloaded <- n
		}()
		gatewaytest.Receive(t, stall.Entered)
		var replies []func() gatewaytest.Reply
		for i := range requests {
			replies = append(replies, g.Go(g.Request(http.MethodGet, fmt.Sprint("/", i), nil)))
		}
		for range files.MaxRunning - 1 {
			gatewaytest.Receive(t, stall.Entered)
		}
		g.Get("/a").Want(200, "fast")
		g.Get("/brief/0").WantStatus(504)
		if extra := len(stall.Entered); extra > 0 {
			t.Errorf("%d jobs ran beyond the limit", extra)
		}

		stall.Release()
		for i, reply := range replies {
			reply().Want(200, fmt.Sprint(i))
		}
		if n := gatewaytest.Receive(t, downloaded); n != size {
			t.Errorf("the download ended after %d bytes", n)
		}
	})
}
