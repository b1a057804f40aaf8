// Bench repeats fullbore's published figures on this machine, beside nginx, HAProxy and other peers.
// README.md gives the method.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fullbore-go/fullbore/internal/cli/command"
	"github.com/fullbore-go/fullbore/internal/input/suggest"
	"github.com/fullbore-go/fullbore/internal/input/units"
	"github.com/fullbore-go/fullbore/internal/output/exit"
)

// settings hold for every scenario of one run.
type settings struct {
	fullbore     string
	rounds       int
	connections  int
	reply        units.Size
	headers      []string
	causalTime   units.Duration
	peers        []proxy
	diagnoseOnly []string
}

// usualHeaders make a request about as large as an API's.
var usualHeaders = []string{
	"Accept: application/json",
	"Authorization: Bearer 5f1c9e7a3b2d4860a1e9c7f3b5d2086e",
	"X-Request-Tag: 9d41c07e6b2f4a58b3e1d7c690f2a845",
}

func main() {
	if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		if err := roles[os.Args[1]](os.Args[2:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	os.Exit(command.Run(newCommand()))
}

func newCommand() *cobra.Command {
	s := settings{reply: 128, causalTime: units.Duration(30 * time.Second)}
	var further []string
	cmd := &cobra.Command{
		Use:     "bench [scenario...]",
		Long:    "Measure fullbore beside its peers, and print Markdown. With no scenario, all of these run:\n\n" + listScenarios(),
		Example: "  go run ./bench\n  go run ./bench h1 grpc --rounds 15",
		RunE: func(cmd *cobra.Command, names []string) error {
			chosen, err := choose(names)
			peers, peerErr := findPeers(further)
			err = errors.Join(err, peerErr, s.check())
			if err != nil {
				return exit.BadInput(err)
			}
			s.peers, s.headers = peers, append(slices.Clone(usualHeaders), s.headers...)
			return runAll(cmd, s, chosen)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&s.fullbore, "fullbore", "", "the `binary` to measure; by default one is built from this tree")
	flags.StringArrayVar(&further, "peer", nil, "one more nginx, haproxy, caddy or traefik `binary` to measure; may repeat")
	flags.IntVar(&s.rounds, "rounds", 7, "rounds of each comparison, after one that warms up")
	flags.IntVarP(&s.connections, "connections", "c", 128, "HTTP/1.1 connections")
	flags.Var(&s.reply, "reply", "the size of a small reply")
	flags.StringArrayVarP(&s.headers, "header", "H", nil, "one more request `header`; may repeat")
	flags.Var(&s.causalTime, "causal-time", "how long fullbore causal has for each program; the real gains get half as much")
	flags.StringSliceVar(&s.diagnoseOnly, "diagnose-only", nil, "the `programs` of slow/ to diagnose; by default all")
	return cmd
}

func (s settings) check() error {
	switch {
	case s.rounds < 1:
		return errors.New("--rounds must be at least 1")
	case s.connections < 1 || s.connections > 2000:
		return errors.New("--connections must be from 1 to 2000")
	case s.reply < 1 || s.reply > 4000: // nginx takes no longer word in its configuration
		return errors.New("--reply must be from 1 to 4000 bytes")
	}
	return nil
}

func listScenarios() string {
	var list strings.Builder
	for _, s := range scenarios {
		fmt.Fprintf(&list, "  %-16s %s\n", s.name, s.about)
	}
	return list.String()
}

func choose(names []string) (chosen []scenario, err error) {
	if len(names) == 0 {
		return scenarios, nil
	}
	var known []string
	for _, s := range scenarios {
		known = append(known, s.name)
	}
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("there is no scenario %q%s", name, suggest.Hint(name, known))
		}
		chosen = append(chosen, scenarios[i])
	}
	return chosen, nil
}

func runAll(cmd *cobra.Command, s settings, chosen []scenario) error {
	ctx := cmd.Context()
	dir, err := os.MkdirTemp("", "fullbore-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s.fullbore, err = findFullbore(ctx, s.fullbore, dir)
	if err != nil {
		return err
	}
	machine, err := claimMachine()
	if err != nil {
		return err
	}
	book := &notebook{machine: machine, settings: s}
	for _, scenario := range chosen {
		fmt.Fprintf(cmd.ErrOrStderr(), "%s: %s\n", scenario.name, scenario.about)
		r := &rig{ctx: ctx, settings: s, cores: machine.cores, scenario: scenario, book: book}
		err := r.run(dir)
		if ctx.Err() != nil {
			book.failures = append(book.failures, "interrupted during "+scenario.name)
			break
		}
		if err != nil {
			book.failures = append(book.failures, fmt.Sprintf("%s: %v", scenario.name, err))
		}
	}
	if _, err := fmt.Fprint(cmd.OutOrStdout(), book.markdown()); err != nil || book.allHeld() {
		return err
	}
	return exit.ErrReported
}

func findFullbore(ctx context.Context, given, dir string) (string, error) {
	if given != "" {
		path, err := exec.LookPath(given)
		if err != nil {
			return "", exit.BadInputf("--fullbore: %w", err)
		}
		return filepath.Abs(path)
	}
	path := filepath.Join(dir, "fullbore")
	build := exec.CommandContext(ctx, "go", "build", "-o", path, "github.com/fullbore-go/fullbore/cmd/fullbore")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building fullbore: %w\n%s", err, output)
	}
	return path, nil
}
