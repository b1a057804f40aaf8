package upgrade_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/fullbore-go/fullbore/internal/testkit/gatewaytest"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

// activate starts the gateway as systemd does, with a file for each of the names.
func (s *site) activate(names string, files ...*os.File) {
	cmd := exec.Command("sh", append([]string{"-c", `LISTEN_PID=$$ exec ./fullbore "$@"`, "sh"}, serveArgs...)...)
	cmd.ExtraFiles = files
	s.launch(cmd, fmt.Sprint("LISTEN_FDS=", len(files)), "LISTEN_FDNAMES="+names)
}

func fileOf(t *testing.T, socket interface{ File() (*os.File, error) }) *os.File {
	file, err := socket.File()
	testenv.Must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func openPort(t *testing.T) (*os.File, string) {
	listener := testenv.Listen(t).(*net.TCPListener)
	return fileOf(t, listener), listener.Addr().String()
}

func TestActivatedSocketsSurviveReloadsAndUpgrades(t *testing.T) {
	byAddress, first := openPort(t)
	byName, second := openPort(t)
	forAdmin, admin := openPort(t)
	ports := fmt.Sprintf("admin: 127.0.0.1:0\nlisten: [{address: %q}, {name: web, address: '127.0.0.1:0'}]", first)
	s := newSite(t, says("one", ports))
	s.activate("web:fullbore.socket:admin", byName, byAddress, forAdmin)
	s.awaitLog(listening)
	serves := func(text string) {
		t.Helper()
		s.want(first, text)
		s.want(second, text)
		s.want(admin+"/readyz", "ok\n")
	}
	serves("one")
	s.configure(says("two", ports))
	s.signal(syscall.SIGHUP)
	s.awaitLog("reloaded")
	serves("two")
	s.configure(says("three", ports))
	s.awaitExit(s.upgrade())
	serves("three")

	s.configure(says("four", "listen: "+first))
	s.signal(syscall.SIGHUP)
	s.awaitLog("reload failed.*" + second + " would go unserved")
	s.signal(syscall.SIGUSR2)
	s.awaitLog("(?s)" + second + `, named "web", matches no listener.*upgrade failed`)
	serves("three")
}

func TestUnusableActivatedSocketsStopTheStart(t *testing.T) {
	stray, address := openPort(t)
	connection, err := net.Dial("tcp", address)
	testenv.Must(t, err)
	defer connection.Close()
	datagrams, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testenv.Must(t, err)
	defer datagrams.Close()
	for name, c := range map[string]struct {
		file *os.File
		code int
		why  string
	}{
		"stray":      {stray, 1, address + `, named "stray", matches no listener`},
		"connection": {fileOf(t, connection.(*net.TCPConn)), 2, `"connection" needs ListenStream=.*Accept=no`},
		"datagrams":  {fileOf(t, datagrams), 2, `"datagrams" needs ListenStream=`},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, says("hi", onePort))
			s.activate(name, c.file)
			s.wantFirstExits(c.code)
			s.awaitLog(c.why)
			s.wantNoPidFile()
		})
	}
}

func TestSystemdSocketActivate(t *testing.T) {
	program, address := testenv.Program(t, "systemd-socket-activate"), testenv.FreeAddress(t)
	s := newSite(t, says("hi", "listen: "+address))
	flags := []string{"--listen", address, "--setenv", asFullbore + "=1", s.path("fullbore")}
	s.launch(exec.Command(program, append(flags, serveArgs...)...))
	s.awaitLog("Listening on")
	s.want(address, "hi") // the connection that starts it
	s.awaitLog(listening)
	s.upgrade()
	s.wantFirstExits(0)
	s.want(address, "hi")
}

// systemd heeds only the process that it takes for the main one, so each message's sender counts too.
func TestNotifications(t *testing.T) {
	s := newSite(t, noDelay(says("hi", onePort)))
	name := fmt.Sprint("@fullbore-test-", os.Getpid(), "-", time.Now().UnixNano())
	manager, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: name})
	testenv.Must(t, err)
	defer manager.Close()
	raw, err := manager.SyscallConn()
	testenv.Must(t, err)
	testenv.Must(t, raw.Control(func(fd uintptr) {
		testenv.Must(t, syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_PASSCRED, 1))
	}))
	expect := func(sender int, pattern string) {
		t.Helper()
		text, control := make([]byte, 256), make([]byte, 256)
		testenv.Must(t, manager.SetReadDeadline(time.Now().Add(gatewaytest.Patience)))
		n, size, _, _, err := manager.ReadMsgUnix(text, control)
		testenv.Must(t, err)
		messages, err := syscall.ParseSocketControlMessage(control[:size])
		testenv.Must(t, err)
		from, err := syscall.ParseUnixCredentials(&messages[0])
		testenv.Must(t, err)
		if int(from.Pid) != sender || !regexp.MustCompile("^"+pattern+"$").Match(text[:n]) {
			t.Fatalf("got %q from %d, want %q from %d", text[:n], from.Pid, pattern, sender)
		}
	}
	const reloading = `RELOADING=1\nMONOTONIC_USEC=\d+\n`

	s.start("NOTIFY_SOCKET=" + name)
	old := s.pid()
	expect(old, "READY=1")
	s.link("nowhere")
	for _, signal := range []syscall.Signal{syscall.SIGHUP, syscall.SIGUSR2} {
		s.signal(signal)
		expect(old, reloading)
		expect(old, "READY=1")
	}
	s.installReal()
	s.upgrade()
	successor := s.pid()
	expect(old, reloading)
	expect(old, fmt.Sprintf(`MAINPID=%d\nREADY=1`, successor))
	s.wantFirstExits(0)
	s.signal(syscall.SIGTERM)
	expect(successor, "STOPPING=1")
}
