package echo

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func start(t *testing.T, options Options) *Server {
	t.Helper()
	options.Listen, options.Loops = "127.0.0.1:0", 1
	s, err := Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// awaitRest waits until no exchange is open and every buffer is back.
func awaitRest(t *testing.T, s *Server) {
	t.Helper()
	testenv.Eventually(t, "the server to hold nothing", func() (rests bool) {
		s.group.Each(func(l *loop.Loop) { rests = s.handlers[0].inFlight == 0 && l.Buffers.Lent() == 0 })
		return rests
	})
}

type site struct {
	*Server
	*testing.T
	client       *http.Client
	url, version string
}

func onEachProtocol(t *testing.T, test func(s site)) {
	for _, name := range []string{"h1", "h2c", "h1-tls", "h2-tls"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			transport := &http.Transport{Protocols: new(http.Protocols), ExpectContinueTimeout: time.Hour}
			transport.Protocols.SetHTTP1(strings.HasPrefix(name, "h1"))
			transport.Protocols.SetUnencryptedHTTP2(name == "h2c")
			transport.Protocols.SetHTTP2(name == "h2-tls")
			s, options := site{T: t, client: &http.Client{Transport: transport, Timeout: 30 * time.Second}, url: "http://", version: "HTTP/2"}, Options{}
			if transport.Protocols.HTTP1() {
				s.version = "HTTP/1.1"
			}
			if strings.HasSuffix(name, "tls") {
				certificate := testenv.NewCertificate(t, "127.0.0.1")
				s.url, options.TLS = "https://", &tls.Config{Certificates: []tls.Certificate{certificate.Certificate}}
				transport.TLSClientConfig = &tls.Config{RootCAs: certificate.Roots}
			}
			s.Server = start(t, options)
			s.url += s.Address().String()
			test(s)
			transport.CloseIdleConnections()
			awaitRest(t, s.Server)
		})
	}
}

func (s site) fetch(method, target string, body io.Reader, headers ...string) (status int, length int64, text string) {
	s.Helper()
	request, err := http.NewRequest(method, s.url+target, body)
	if err != nil {
		s.Fatal(err)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	reply, err := s.client.Do(request)
	if err != nil {
		s.Fatal(err)
	}
	defer reply.Body.Close()
	read, err := io.ReadAll(reply.Body)
	if err != nil {
		s.Fatal(err)
	}
	return reply.StatusCode, reply.ContentLength, string(read)
}

func TestReplyDescribesTheRequest(t *testing.T) {
	onEachProtocol(t, func(s site) {
		upload := strings.NewReader(strings.Repeat("x", 1<<20))
		_, _, text := s.fetch("PUT", "/a?b=c", upload, "X-Trace", "17", "Expect", "100-continue")
		for _, want := range []string{"PUT /a?b=c " + s.version + "\nHost: " + s.Address().String() + "\n", "race: 17\n", "from 127.0.0.1:", "a body of 1048576 bytes\n"} {
			if !strings.Contains(text, want) {
				s.Errorf("no %q in\n%s", want, text)
			}
		}
	})
}

func TestQueryShapesTheReply(t *testing.T) {
	onEachProtocol(t, func(s site) {
		for _, c := range []struct {
			query        string
			status, size int
		}{
			{"size=0", 200, 0}, {"size=1", 200, 1}, {"size=64KiB", 200, 64 << 10}, {"size=65537", 200, 65537},
			{"size=3%20MB&status=503", 503, 3e6}, {"x&size=5&sizes=9&", 200, 5},
			{"status=204", 204, 0}, {"status=205", 205, 0}, {"status=304&size=9", 304, 0},
		} {
			status, _, text := s.fetch("GET", "/?"+c.query, nil)
			if want := strings.Repeat(fillerLine, c.size/len(fillerLine)+1)[:c.size]; status != c.status || text != want {
				s.Errorf("%s: got %d with %d bytes", c.query, status, len(text))
			}
		}
		if _, length, text := s.fetch("HEAD", "/?size=10GiB", nil); length != 10<<30 || text != "" {
			s.Errorf("HEAD: length %d, body %q", length, text)
		}
		began := time.Now()
		s.fetch("GET", "/?delay=50ms", nil)
		if time.Since(began) < 50*time.Millisecond {
			s.Errorf("a delay of 50ms took %v", time.Since(began))
		}
	})
}

func TestBadValueIsNamed(t *testing.T) {
	onEachProtocol(t, func(s site) {
		for _, query := range []string{"size=big", "size=-1", "size=", "size=%zz", "size=99999999999999999999", "delay=soon", "delay=-1s", "status=101", "status=600", "status=ok"} {
			name, _, _ := strings.Cut(query, "=")
			if status, _, text := s.fetch("GET", "/?"+query, nil); status != 400 || !strings.HasPrefix(text, "?"+name+"=: ") {
				s.Errorf("%s: got %d %q", query, status, text)
			}
		}
	})
}

func TestUnreadReplyIsHeldBack(t *testing.T) {
	onEachProtocol(t, func(s site) {
		reply, err := s.client.Get(s.url + "/?size=10GiB")
		if err != nil {
			s.Fatal(err)
		}
		defer reply.Body.Close()
		time.Sleep(100 * time.Millisecond)
		s.group.Each(func(*loop.Loop) {
			if made := s.handlers[0].counters.ResponseBytes; made > 64<<20 {
				s.Errorf("%d bytes were made for a client that reads none", made)
			}
		})
	})
}

func TestShutdownFinishesOpenRequests(t *testing.T) {
	s := start(t, Options{})
	c, err := net.Dial("tcp", s.Address().String())
	if err != nil {
		t.Fatal(err)
	}
	fmt.Fprint(c, "GET /?delay=200ms&size=3 HTTP/1.1\r\nHost: a\r\n\r\n")
	read := make(chan []byte)
	go func() {
		all, _ := io.ReadAll(c)
		c.Close()
		read <- all
	}()
	if cut := s.Shutdown(context.Background()); cut != 0 {
		t.Errorf("cut %d connections", cut)
	}
	if reply := <-read; !bytes.HasSuffix(reply, []byte("\r\n\r\n012")) {
		t.Errorf("got %q", reply)
	}
}

func TestAdminPortCountsRequests(t *testing.T) {
	server := start(t, Options{Admin: "127.0.0.1:0"})
	s := site{Server: server, T: t, client: http.DefaultClient, url: "http://"}
	s.fetch("GET", server.Address().String()+"/?status=418", nil)
	if _, _, text := s.fetch("GET", server.AdminAddress().String()+"/metrics", nil); !strings.Contains(text, `requests_total{code="418",route="echo"} 1`) {
		t.Errorf("the request is missing from\n%s", text)
	}
}

func TestPlainRequestAllocatesNothing(t *testing.T) {
	c, err := net.Dial("tcp", start(t, Options{}).Address().String())
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	replies := bufio.NewReader(c)
	for target, lastLine := range map[string]string{"/": " bytes\n", "/?size=64B&status=201": fillerLine} {
		request, last := []byte("GET "+target+" HTTP/1.1\r\nHost: a\r\n\r\n"), []byte(lastLine)
		allocations := testing.AllocsPerRun(200, func() {
			_, err := c.Write(request)
			for line := []byte(nil); err == nil && !bytes.HasSuffix(line, last); {
				line, err = replies.ReadSlice('\n')
			}
			if err != nil {
				t.Fatal(err)
			}
		})
		if allocations > 0 && runtime.GOOS == "linux" {
			t.Errorf("%s: %v allocations for each request", target, allocations)
		}
	}
}
