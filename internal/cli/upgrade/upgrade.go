// Package upgrade starts the binary that is now on disk, and passes it a gateway's listening sockets.
//
// The two processes talk over a socket pair, which is descriptor 3 of the new one:
//
//	new: hello        it speaks this protocol, so no other program ever holds a port
//	old: each socket  one byte, with the descriptor attached
//	new: its pid      it serves the sockets, beside the old process
//	old: takeOver     and then closes the pair, once it has stopped accepting and published that pid
//
// If the pair closes before takeOver, the upgrade is off and the new process ends. The two sides are
// different releases, so this and the manifest may only be added to.
package upgrade

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
)

const (
	helloByte    = 'H'
	socketByte   = 'S'
	takeOverByte = 'T'

	pairDescriptor = 3
	// manifestVariable is the environment variable that holds the manifest, as JSON.
	manifestVariable = "FULLBORE_UPGRADE"
)

// A manifest tells the new process what it will get.
type manifest struct {
	Binary  string  `json:"binary"`
	Sockets []label `json:"sockets"`
}

type label struct {
	Name    string `json:"name"`
	Address string `json:"address"`
}

// ownBinary returns the path by which this process was started. It keeps symbolic links, which a deployment
// may point elsewhere, and a relative path stays valid since the working folder never changes.
func ownBinary() string {
	running, _ := os.Executable()
	path, err := exec.LookPath(os.Args[0])
	if err != nil {
		return running
	}
	named, namedErr := os.Stat(path)
	actual, actualErr := os.Stat(running)
	if namedErr == nil && actualErr == nil && !os.SameFile(named, actual) { // the caller made up the first argument
		return running
	}
	return path
}

// Listener makes a listener of an inherited file, and closes the file.
func Listener(file *os.File) (*net.TCPListener, error) {
	defer file.Close()
	listener, err := net.FileListener(file)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNotListening, err)
	}
	tcp, isTCP := listener.(*net.TCPListener)
	if !isTCP || !isListening(tcp) {
		return nil, errors.Join(errNotListening, listener.Close())
	}
	return tcp, nil
}

var errNotListening = errors.New("it is not a listening TCP socket")
