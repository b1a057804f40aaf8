package gateway

import (
	"errors"

	"github.com/fullbore-go/fullbore/internal/gateway/config"
)

// Load reads and checks a config file. The Config holds what the file says, without defaults. If the file
// could be read, an error is [Problems], each with its line and column.
func Load(path string) (*Config, error) {
	loaded, err := config.Load(path)
	if err != nil {
		return nil, publicError(err)
	}
	return convertPointer(loaded, toPublicConfig), nil
}

// Validate makes the checks of [Start] and reads the files that c names, but opens no port. An error is
// [Problems], each with the path of its key.
func (c *Config) Validate() error {
	_, err := c.validated()
	return err
}

// Warnings lists what a valid Config allows but its author is unlikely to want, as "fullbore check" does.
// Each starts with its place: the file and line if c came from [Load], or else the path of its key.
func (c *Config) Warnings() []string { return c.internal().Warnings() }

// Files lists the files that a reload reads: the one that c came from, if any, and those that it names, such
// as certificates. A program that reloads on a change watches these.
func (c *Config) Files() []string { return config.InputFiles(c.internal()) }

func (c *Config) internal() *config.Config { return convertPointer(c, toInternalConfig) }

func (c *Config) validated() (*config.Config, error) {
	if c == nil {
		return nil, errors.New("gateway: the Config is nil")
	}
	internal := c.internal()
	config.HandOver(internal)
	err := internal.Validate()
	if err != nil {
		return nil, publicError(err)
	}
	return internal, nil
}
