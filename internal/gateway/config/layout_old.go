package config

import (
	"github.com/fullbore-go/fullbore/internal/engine/wire/frame"
	"github.com/fullbore-go/fullbore/internal/input/layout"
)

// LoadLayout is layout.Load, until its users have moved.
func LoadLayout(path string) (*frame.Layout, error) { return layout.Load(path) }

// ParseLayout is layout.Parse, until its users have moved.
func ParseLayout(name string, text []byte) (*frame.Layout, error) { return layout.Parse(name, text) }
