package manual

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/shell"
	"mvdan.cc/sh/v3/syntax"

	"github.com/fullbore-go/fullbore/internal/cli"
	"github.com/fullbore-go/fullbore/internal/load/check"
	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

var (
	commandLine = regexp.MustCompile(`(?m)(^|\| )(fullbore|go) [a-z-]+( |$)`)
	typedLine   = regexp.MustCompile(`(?m)^\$ ((?:.*\\\n)*.*\n)`)
)

// scripts returns the shell blocks of every page, and the examples of every --help.
func scripts(t *testing.T) (all []excerpt) {
	for _, block := range blocks(t, "sh", "bash", "shell", "console", "") {
		if block.language == "console" {
			block.text = strings.ReplaceAll("\n"+strings.Join(typedLine.FindAllString(block.text, -1), ""), "\n$ ", "\n")
		}
		if block.language != "" || commandLine.MatchString(block.text) {
			all = append(all, block)
		}
	}
	for _, cmd := range append(cli.New().Commands(), cli.New()) {
		all = append(all, excerpt{place: cmd.Name() + " --help", text: cmd.Example})
	}
	return all
}

// Every fullbore command must parse, and those that need nothing but loopback must run. No other program is started.
func TestCommandsParseAndRun(t *testing.T) {
	for _, script := range scripts(t) {
		t.Run(script.place, func(t *testing.T) {
			t.Parallel()
			s := newStage(t)
			s.interpret(script.text)
			if strings.HasPrefix(script.place, "README.md") && strings.Contains(script.text, "fullbore serve") && (s.skipped > 0 || s.standIns > 0) {
				t.Errorf("the quick start must run as it stands; %d commands could not, and %d servers were missing", s.skipped, s.standIns)
			}
		})
	}
}

// A command within a sentence may leave out its arguments.
func TestCommandsInSentencesParse(t *testing.T) {
	for _, p := range pages(t) {
		for _, span := range p.spans {
			if !strings.HasPrefix(span.text, "fullbore ") || !commandLine.MatchString(span.text) {
				continue
			}
			line, _, _ := strings.Cut(span.text, " | ")
			words, err := shell.Fields(line, func(string) string { return "1" })
			if err == nil {
				_, err = parse(words[1:], false)
			}
			if err != nil {
				t.Errorf("%s: %s: %v", span.place, span.text, err)
			}
		}
	}
}

// parse gives a command line to the real tree of commands, and runs none of them.
func parse(args []string, whole bool) (*cobra.Command, error) {
	tree := cli.New()
	tree.SetOut(io.Discard)
	tree.SetErr(io.Discard)
	tree.SetArgs(args)
	commands := slices.Clone(tree.Commands())
	for _, cmd := range tree.Commands() {
		commands = append(commands, cmd.Commands()...)
	}
	for _, cmd := range commands {
		cmd.Run, cmd.RunE = nil, parseChecks
		if !whole {
			cmd.Args = cobra.ArbitraryArgs
		}
	}
	return tree.ExecuteC()
}

func parseChecks(cmd *cobra.Command, _ []string) (err error) {
	limits, _ := cmd.Flags().GetStringArray("check") // none, if there is no such flag
	if cmd.Name() == "compare" {
		_, err = check.ParseForComparison(limits)
	} else {
		_, err = check.Parse(limits)
	}
	return err
}

func (s *stage) interpret(script string) {
	parsed, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	testenv.Must(s.t, err)
	for _, statement := range parsed.Stmts {
		statement.Background = false // the stage leaves a server running by itself
	}
	runner, err := interp.New(interp.Dir(s.dir),
		interp.Env(expand.ListEnviron("HOME="+s.dir, "START="+strconv.FormatInt(time.Now().Unix(), 10))),
		interp.ExecHandlers(func(interp.ExecHandlerFunc) interp.ExecHandlerFunc { return s.execute }),
		interp.OpenHandler(func(ctx context.Context, path string, flag int, mode os.FileMode) (io.ReadWriteCloser, error) {
			if filepath.Base(path) != path {
				path = os.DevNull
			}
			return interp.DefaultOpenHandler()(ctx, path, flag, mode)
		}))
	testenv.Must(s.t, err)
	testenv.Must(s.t, runner.Run(s.t.Context(), parsed))
}

func (s *stage) execute(ctx context.Context, words []string) error {
	if len(words) > 2 && slices.Equal(words[:3], []string{"go", "run", "./cmd/fullbore"}) {
		words = words[2:]
	}
	if filepath.Base(words[0]) != "fullbore" {
		s.findProjectFiles(words)
		return nil
	}
	cmd, err := parse(words[1:], true)
	if err != nil {
		s.t.Errorf("%q: %v", words, err)
		return nil
	}
	s.play(cmd, words[1:], cmp.Or(interp.HandlerCtx(ctx).Stdout, io.Discard))
	return nil
}

var projectPath = regexp.MustCompile(`^(\./)?(bench|conformance|deploy|docs|examples|internal|\.ci|cmd/fullbore)(/|$)`)

func (s *stage) findProjectFiles(words []string) {
	for _, word := range words {
		if _, err := os.Stat(filepath.Join(root, strings.TrimSuffix(word, "..."))); err != nil && projectPath.MatchString(word) {
			s.t.Errorf("%q: the project has no %s", words, word)
		}
	}
}
