package config

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/fullbore-go/fullbore/internal/input/glob"
	"github.com/fullbore-go/fullbore/internal/input/textfile"
	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// Load reads a file and checks it. The Config holds what the file says, without defaults. If the file could
// be read, an error is [yamlfile.Problems].
func Load(path string) (*Config, error) {
	text, err := textfile.Read(path, yamlfile.MaxSize)
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration: %w", err)
	}
	return parse(path, text, os.LookupEnv)
}

func parse(path string, text []byte, lookupEnv func(string) (string, bool)) (*Config, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("cannot find the folder of %s: %w", path, err)
	}
	document := yamlfile.Document{Name: path, Text: text, Dir: dir, LookupEnv: lookupEnv, Needs: "listen, upstreams and routes"}
	c := new(Config)
	r := reportFrom(yamlfile.Decode(document, c))
	c.Source = r.Source()
	for i, pattern := range c.Include {
		c.Include[i] = glob.From(dir, pattern)
	}
	c.readIncludes(r, lookupEnv)
	c.check(r, yamlfile.Root)
	if r.Failed() {
		return nil, r.Err()
	}
	return c, nil
}

// InputFiles lists what a gateway reads: the file that c came from, if any, its includes, and the files that they name.
// The access log is not among them.
func InputFiles(c *Config) []string {
	var files []string
	c = c.withIncludes()
	if c.Source != nil && c.Source.File != "" {
		files = append(files, c.Source.File)
	}
	for _, pattern := range c.Include {
		files = append(files, c.Source.Includes[pattern]...)
	}
	return append(files, yamlfile.InputFiles(c)...)
}
