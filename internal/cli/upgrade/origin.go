package upgrade

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"

	"github.com/fullbore-go/fullbore/gateway"
)

// An Origin is how this process was started.
type Origin struct {
	// Binary is the path that the next upgrade starts.
	Binary string
	// Sockets are those of the old process, if there is one.
	Sockets []gateway.Socket

	predecessor *net.UnixConn
}

// FindOrigin takes the sockets of the process that started this one for an upgrade, if one did.
func FindOrigin() (*Origin, error) {
	text, isUpgrade := os.LookupEnv(manifestVariable)
	if !isUpgrade {
		return &Origin{Binary: ownBinary()}, nil
	}
	_ = os.Unsetenv(manifestVariable)
	o, err := meetPredecessor(text)
	if err != nil {
		return nil, fmt.Errorf("take the ports of the old process, as %s asks: %w", manifestVariable, err)
	}
	return o, nil
}

func meetPredecessor(text string) (*Origin, error) {
	var m manifest
	if err := json.Unmarshal([]byte(text), &m); err != nil {
		return nil, err
	}
	pair, err := openPair(os.NewFile(pairDescriptor, "the old process"))
	if err != nil {
		return nil, err
	}
	if _, err := pair.Write([]byte{helloByte}); err != nil {
		return nil, err
	}
	o := &Origin{Binary: m.Binary, predecessor: pair}
	for _, l := range m.Sockets {
		listener, err := receiveListener(pair)
		if err != nil {
			return nil, err
		}
		o.Sockets = append(o.Sockets, gateway.Socket{Listener: listener, Name: l.Name, Address: l.Address})
	}
	return o, nil
}

// openPair makes a connection of one end of a socket pair, and closes the file.
func openPair(file *os.File) (*net.UnixConn, error) {
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	pair, ok := conn.(*net.UnixConn)
	if !ok {
		_ = conn.Close()
		return nil, fmt.Errorf("descriptor %d is not a Unix socket", pairDescriptor)
	}
	return pair, nil
}

// IsUpgrade reports whether an old process started this one.
func (o *Origin) IsUpgrade() bool { return o.predecessor != nil }

// TakeOver tells the old process that this one serves, and waits until it has stepped down. It returns
// false if the upgrade was called off.
func (o *Origin) TakeOver() bool {
	defer o.predecessor.Close()
	if _, err := o.predecessor.Write(binary.BigEndian.AppendUint32(nil, uint32(os.Getpid()))); err != nil {
		return false
	}
	answer, _ := io.ReadAll(o.predecessor) // whatever ends it, the old process has no more to say
	return len(answer) > 0 && answer[0] == takeOverByte
}
