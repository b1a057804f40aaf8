package loop

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// checkBackPressure echoes to a client that reads only once the loop has had to stop reading too.
func checkBackPressure(t *testing.T, serve func(func(*script)) halfCloser) {
	paused := make(chan struct{}, 1)
	c := serve(func(s *script) {
		echo(s)
		copyOut := s.data
		s.data = func(p []byte) int {
			if s.Queued() > HighWater {
				t.Errorf("more was read with %d bytes queued", s.Queued())
			}
			copyOut(p)
			if s.paused {
				trySignal(paused)
			}
			return len(p)
		}
	})
	go sendAndShut(c, noise)
	await(t, paused)
	expectAll(t, c, noise)
}

func TestEchoWithBackPressure(t *testing.T) {
	onDrivers(t, func(t *testing.T, r *rig) {
		checkBackPressure(t, func(setUp func(*script)) halfCloser { return dial(t, r.serve(nil, setUp)) })
	})
}

func TestUnusedInputIsOfferedAgain(t *testing.T) {
	onDrivers(t, func(t *testing.T, r *rig) {
		for _, unit := range []int{7, maxCarry, maxCarry + 2, 3 * readSize} {
			c := dial(t, r.serve(nil, func(s *script) {
				s.data = func(p []byte) int { // one unit, and the rest in a later turn
					if len(p) < unit {
						return 0
					}
					s.Write(p[:unit])
					s.Pause()
					s.Loop().Post(s.Resume)
					return unit
				}
			}))
			go sendAndShut(c, noise[:20*unit+3])
			expectAll(t, c, noise[:20*unit])
		}
	})
}

func TestHalfCloseEachWay(t *testing.T) {
	onDrivers(t, func(t *testing.T, r *rig) {
		c := dial(t, r.serve(nil, func(s *script) {
			s.eof = func() { s.SetTimeout(time.Millisecond) }
			s.timeout = func() { s.Write([]byte("late")); s.Close() }
		}))
		sendAndShut(c, []byte("bye"))
		expectAll(t, c, []byte("late"))

		heard := make(chan []byte, 1)
		c = dial(t, r.serve(nil, func(s *script) { s.Write([]byte("bye")); s.CloseWrite(); s.collect(heard) }))
		expectAll(t, c, []byte("bye"))
		sendAndShut(c, []byte("late"))
		if got := await(t, heard); string(got) != "late" {
			t.Errorf("heard %q", got)
		}
	})
}

func TestResetIsNoticed(t *testing.T) {
	for name, state := range map[string]func(*script){
		"reading": func(*script) {},
		"paused":  (*script).Pause,
		"writing": func(s *script) { s.Write(noise) },
	} {
		t.Run(name, func(t *testing.T) {
			onDrivers(t, func(t *testing.T, r *rig) {
				events := make(chan error, 2)
				c := dial(t, r.serve(nil, func(s *script) {
					s.lost = func(err error) { events <- err }
					s.eof = func() {} // a write may take the reset, and leave a reader only an end
					state(s)
					events <- nil
				}))
				_ = await(t, events)
				reset(c)
				if await(t, events) == nil {
					t.Error("no error")
				}
			})
		})
	}
}

func TestAbortIsNoOrderlyEnd(t *testing.T) {
	onDrivers(t, func(t *testing.T, r *rig) {
		c := dial(t, r.serve(nil, func(s *script) { s.data = func([]byte) int { s.Abort(); return 0 } }))
		_, _ = c.Write([]byte("x"))
		if _, err := io.ReadAll(c); err == nil {
			t.Error("the peer saw an orderly end")
		}
	})
}

func TestLingerKeepsTheReply(t *testing.T) {
	onDrivers(t, func(t *testing.T, r *rig) {
		c := dial(t, r.serve(nil, func(s *script) {
			s.data = func([]byte) int { s.Write(noise[:1<<20]); s.Linger(); return 0 }
		}))
		if _, err := c.Write(noise); err != nil {
			t.Fatal(err)
		}
		expectAll(t, c, noise[:1<<20])
	})
}

func TestDial(t *testing.T) {
	onDrivers(t, func(t *testing.T, r *rig) {
		path := filepath.Join(t.TempDir(), "s")
		local := must(net.Listen("unix", path))
		defer local.Close()
		go func() {
			if c, err := local.Accept(); err == nil {
				_, _ = io.Copy(c, c)
				_ = c.Close()
			}
		}()
		for _, to := range []Address{r.serve(nil, echo), {Unix: path}} {
			heard := make(chan []byte, 1)
			r.connect(to, nil, func(s *script) { s.Write(noise[:1<<20]); s.CloseWrite(); s.collect(heard) })
			if got := await(t, heard); !bytes.Equal(got, noise[:1<<20]) {
				t.Errorf("%v echoed %d bytes of what was written before it opened", to, len(got))
			}
		}
		for _, to := range []Address{{TCP: netip.MustParseAddrPort(testenv.FreeAddress(t))}, {Unix: path + "-absent"}} {
			lost := make(chan error, 1)
			r.connect(to, nil, func(s *script) { s.lost = func(err error) { lost <- err } })
			if err := await(t, lost); !IsRefused(err) {
				t.Errorf("%v: %v", to, err)
			}
		}
	})
}

func TestPanicClosesOnlyItsConnection(t *testing.T) {
	onDrivers(t, func(t *testing.T, r *rig) {
		bystander, lost := dial(t, r.serve(nil, echo)), make(chan error, 1)
		faulty := r.serve(nil, func(s *script) {
			s.lost = func(err error) { lost <- err; panic("planted") }
			s.data = func([]byte) int {
				s.data = func([]byte) int { panic("planted") }
				s.Handle(s) // the input is offered again, now from a borrowed buffer
				return 0
			}
		})
		_, _ = dial(t, faulty).Write([]byte("x"))
		if err := await(t, lost); !errors.Is(err, ErrPanic) {
			t.Errorf("closed with %v", err)
		}
		r.Loops[0].Post(func() { panic("planted") })
		testenv.Eventually(t, "each panic is logged", func() bool { return r.panics.Load() == 3 })
		expectEcho(t, bystander, "still here")
	})
}

func TestStopClosesConnections(t *testing.T) {
	onDrivers(t, func(t *testing.T, r *rig) {
		lost := make(chan error, 1)
		expectEcho(t, dial(t, r.serve(nil, func(s *script) { echo(s); s.lost = func(err error) { lost <- err } })), "x")
		r.Stop()
		if err := await(t, lost); !errors.Is(err, ErrStopped) || r.Loops[0].Post(func() {}) {
			t.Errorf("closed with %v, or mail is still taken", err)
		}
	})
}

func TestAwaitSentFollowsTheEndOfAClosingConnection(t *testing.T) {
	onDrivers(t, func(t *testing.T, r *rig) {
		waits, sent := make(chan bool, 1), make(chan bool, 1)
		address := r.serve(nil, func(s *script) {
			s.Write(noise)
			s.Linger()
			waits <- s.AwaitSent(func() { sent <- true })
		})
		for _, end := range []func(*net.TCPConn){reset, func(c *net.TCPConn) { expectAll(t, c, noise) }} {
			c := dial(t, address)
			if !await(t, waits) || len(sent) > 0 {
				t.Fatal("the output counts as sent before the peer has read any")
			}
			end(c)
			await(t, sent)
			_ = c.Close()
		}
	})
}
