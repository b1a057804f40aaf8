package grpcpool

import (
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"
)

const defaultMaxSize = 128

type settings struct {
	size        int // 0 if the pool sizes itself
	maxSize     int
	shrinkEvery time.Duration
	dialOptions []grpc.DialOption // those meant for gRPC
}

// An option passes for a dial option, and means nothing to gRPC itself.
type option struct {
	grpc.EmptyDialOption
	set func(*settings) error
}

// WithSize gives the pool exactly n connections, all opened at the first call.
// It then neither grows nor shrinks.
func WithSize(n int) grpc.DialOption {
	return option{set: func(s *settings) error {
		s.size = n
		return atLeastOne("WithSize", n)
	}}
}

// WithMaxSize lets the pool grow to n connections, instead of 128. When all
// their streams are in use, further calls queue as they do on a ClientConn.
func WithMaxSize(n int) grpc.DialOption {
	return option{set: func(s *settings) error {
		s.maxSize = n
		return atLeastOne("WithMaxSize", n)
	}}
}

func atLeastOne(name string, n int) error {
	if n < 1 {
		return fmt.Errorf("grpcpool: %s(%d): a pool needs at least one connection", name, n)
	}
	return nil
}

func newSettings(options []grpc.DialOption) (settings, error) {
	s := settings{shrinkEvery: 30 * time.Second}
	for _, o := range options {
		own, ok := o.(option)
		if !ok {
			s.dialOptions = append(s.dialOptions, o)
			continue
		}
		if err := own.set(&s); err != nil {
			return s, err
		}
	}
	switch {
	case s.size > 0 && s.maxSize > 0:
		return s, errors.New("grpcpool: WithSize fixes the size and WithMaxSize lets it vary; give only one")
	case s.size > 0:
		s.maxSize = s.size
	case s.maxSize == 0:
		s.maxSize = defaultMaxSize
	}
	return s, nil
}
