// Package warmrun runs the warm and purge commands: it checks their settings, reads their sources of
// URLs, and shows their progress and results.
package warmrun

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/input/headerline"
	"github.com/fullbore-go/fullbore/internal/input/pemfile"
	"github.com/fullbore-go/fullbore/internal/input/table"
	"github.com/fullbore-go/fullbore/internal/warm"
)

const (
	maxConcurrency = 2048
	maxRetries     = 100
)

// A Command is one call of warm or purge, as its flags describe it.
type Command struct {
	// Options has the settings that flags give directly. Run derives the rest from the fields below.
	Options warm.Options

	// From lists the sources of URLs: files, URLs, or - for stdin.
	From       []string
	AllowHosts []string
	CSV        table.Format
	CSVColumn  string

	NodeFiles []string
	Method    string
	Headers   []string
	Variants  []string
	Tags      []string
	TLS       pemfile.Client
	ThenWarm  bool
	NoVerify  bool

	JSON         bool
	JSONLines    bool
	FailuresFile string
	AdminAddress string
}

func (c *Command) validate() error {
	o := &c.Options
	switch {
	case c.JSON && c.JSONLines:
		return errors.New("give --json or --jsonl, not both")
	case o.Verify && c.NoVerify:
		return errors.New("give --verify or --no-verify, not both")
	case o.Concurrency < 1 || o.Concurrency > maxConcurrency:
		return fmt.Errorf("-c must be from 1 to %d", maxConcurrency)
	case o.Retries < 0 || o.Retries > maxRetries:
		return fmt.Errorf("--retries must be from 0 to %d", maxRetries)
	case o.MaxFailures < 0:
		return errors.New("--max-failures cannot be negative")
	case o.Timeout <= 0:
		return errors.New("--timeout must be above 0")
	case c.Method != "" && !message.IsToken([]byte(c.Method)):
		return fmt.Errorf("-X: %q is not a method", c.Method)
	}
	return nil
}

// runOptions validates the command, and reads the files that it names.
func (c *Command) runOptions() (warm.Options, error) {
	o := c.Options
	if err := c.validate(); err != nil {
		return o, err
	}
	o.WarmMethod = http.MethodGet
	o.PurgeMethod = "PURGE"
	if o.Action == warm.Purge {
		o.PurgeMethod = cmp.Or(strings.ToUpper(c.Method), o.PurgeMethod)
	} else {
		o.WarmMethod = cmp.Or(strings.ToUpper(c.Method), o.WarmMethod)
	}
	if err := c.setTags(&o); err != nil {
		return o, err
	}
	o.Sample = !c.NoVerify
	if c.ThenWarm {
		o.Action = warm.PurgeWarm
	}
	lines, err := headerline.Expand(c.Headers)
	if err == nil {
		o.Headers, err = warm.ParseHeaders(lines)
	}
	if err != nil {
		return o, fmt.Errorf("-H: %w", err)
	}
	o.Variants, err = warm.ParseHeaders(c.Variants)
	if err != nil {
		return o, fmt.Errorf("--vary: %w", err)
	}
	o.TLS, err = pemfile.ClientTLS(c.TLS)
	if err != nil {
		return o, fmt.Errorf("--cacert: %w", err)
	}
	o.Nodes, err = c.readNodes()
	return o, err
}

// setTags also lets a node do one URL at a time, since each purge would spoil the proof of another.
func (c *Command) setTags(o *warm.Options) error {
	for _, list := range c.Tags {
		tags := strings.Fields(list)
		if len(tags) == 0 || !message.IsValue([]byte(list)) {
			return fmt.Errorf("--tag: %q is not a tag", list)
		}
		o.Tags = append(o.Tags, tags...)
		o.Concurrency = 1
	}
	return nil
}
