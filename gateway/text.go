package gateway

import (
	"github.com/fullbore-go/fullbore/internal/gateway/config"
	"github.com/fullbore-go/fullbore/internal/input/units"
)

// A Size is a number of bytes. It reads and prints as 64KiB does, and can be the value of a flag.
type Size int64

// Set reads a size such as 64KiB or 10MB.
func (s *Size) Set(text string) error { return (*units.Size)(s).Set(text) }

// UnmarshalText is [Size.Set].
func (s *Size) UnmarshalText(text []byte) error { return s.Set(string(text)) }

// String uses the largest unit that loses nothing.
func (s Size) String() string { return units.Size(s).String() }

// Type names the kind of value in a flag's help.
func (s Size) Type() string { return units.Size(s).Type() }

// UnmarshalText reads a key as a file spells it.
func (k *Key) UnmarshalText(text []byte) error {
	var key config.Key
	err := key.UnmarshalText(text)
	if err != nil {
		return err
	}
	toPublicKey(&key, k)
	return nil
}

// UnmarshalText reads a rate as a file spells it.
func (r *Rate) UnmarshalText(text []byte) error { return (*config.Rate)(r).UnmarshalText(text) }

// UnmarshalText takes the word none, and refuses any credential that is written in its place.
func (o *OpenToAll) UnmarshalText(text []byte) error {
	return (*config.OpenToAll)(o).UnmarshalText(text)
}
