package main

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// A frame is its length in 4 bytes, a command in 1, an id in 8, and a payload. An acknowledgement's payload is
// a status of 1 byte.
const (
	lengthSize = 4
	headerSize = 13
	ackSize    = 14
	maxSize    = 1 << 20

	login, submit = 0x01, 0x02
	toAck         = 0x7F
)

var errBadFrame = errors.New("bad frame")

// bodySize returns how many bytes follow a length field.
func bodySize(field []byte) (int, error) {
	size := binary.BigEndian.Uint32(field)
	if size < headerSize || size > maxSize {
		return 0, fmt.Errorf("%w: a length of %d", errBadFrame, size)
	}
	return int(size) - lengthSize, nil
}

// acknowledge fills ack with the reply to a frame's body.
func acknowledge(ack, body []byte) error {
	if body[0] != login && body[0] != submit {
		return fmt.Errorf("%w: the command %#x", errBadFrame, body[0])
	}
	binary.BigEndian.PutUint32(ack, ackSize)
	copy(ack[lengthSize:headerSize], body)
	ack[lengthSize] += toAck
	ack[headerSize] = 0
	return nil
}
