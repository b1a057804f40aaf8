package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fullbore-go/fullbore/internal/cli/loadflags"
	"github.com/fullbore-go/fullbore/internal/diagnose/capture"
	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/input/headerline"
	"github.com/fullbore-go/fullbore/internal/input/units"
	"github.com/fullbore-go/fullbore/internal/output/exit"
)

// diagnoseInput is where the evidence comes from: a live process, files, or both.
type diagnoseInput struct {
	live    capture.Options
	load    capture.Load
	headers []string
	files   []string
	// loadFlags mean nothing without a load.
	loadFlags *pflag.FlagSet
}

func (in *diagnoseInput) addFlags(flags *pflag.FlagSet) {
	in.live.Duration = 10 * time.Second
	flags.VarP((*units.Duration)(&in.live.Duration), "duration", "d", "how long to profile; a trace of one second follows")
	flags.IntVar(&in.live.PID, "pid", 0, "also read the host's counters and the cgroup of this `process` (Linux)")
	flags.StringArrayVar(&in.headers, "pprof-header", nil, "a `header` for pprof's requests as 'Name: value', or @file; may repeat")
	flags.StringVar(&in.load.URL, "load", "", "drive the service at this `URL` meanwhile, as load does, with the flags below")
	in.loadFlags = pflag.NewFlagSet("", pflag.ContinueOnError)
	in.load.Options.Dedicated = true
	loadflags.AddSteadyLoad(in.loadFlags, &in.load.Options.Load)
	loadflags.AddRequest(in.loadFlags, &in.load.Request)
	in.loadFlags.Lookup("requests").Usage = "end the run early, after this many requests"
	flags.AddFlagSet(in.loadFlags)
}

// parseArgs splits the arguments into an address, files and a program, and checks the flags against them.
func (in *diagnoseInput) parseArgs(cmd *cobra.Command, args []string) error {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		args, in.live.Command = args[:dash], args[dash:]
		if len(in.live.Command) == 0 {
			return errors.New("name the program to start after --")
		}
	}
	for _, arg := range args {
		switch {
		case !isAddress(arg):
			in.files = append(in.files, arg)
		case in.live.Address != "":
			return errors.New("name one address, that of pprof; the one to send load to goes after --load")
		default:
			in.live.Address = arg
		}
	}
	if in.load.URL != "" || in.load.Request.Targets != "" {
		in.live.Load = &in.load
	}
	if err := in.check(cmd.Flags()); err != nil || !in.isLive() {
		return err
	}
	return in.prepareClient()
}

// isAddress reports whether an argument is an address such as localhost:6060. Anything else is a file, even a missing one.
func isAddress(arg string) bool {
	if _, err := os.Stat(arg); err == nil {
		return false
	}
	authority, _, _ := strings.Cut(arg, "/")
	colon := strings.LastIndexByte(authority, ':')
	_, err := strconv.ParseUint(authority[colon+1:], 10, 64)
	hasPort := colon >= 0 && err == nil
	hasPprofPath := authority != "" && strings.Contains(arg, "/debug/pprof")
	return strings.Contains(arg, "://") || hasPort || hasPprofPath
}

func (in *diagnoseInput) isLive() bool {
	return in.live.Address != "" || in.live.PID != 0 || len(in.live.Command) > 0
}

func (in *diagnoseInput) check(flags *pflag.FlagSet) (err error) {
	switch {
	case flags.Changed("pid") && in.live.PID < 1:
		return errors.New("--pid takes the number of a process")
	case in.live.PID != 0 && len(in.live.Command) > 0:
		return errors.New("--pid is for a process that runs already; the host of a program after -- is read without it")
	case !in.isLive() && len(in.files) == 0:
		return errors.New("name the address of the service's pprof, such as localhost:6060, or files, or a program after --")
	case !in.isLive() && in.live.Load != nil:
		return errors.New("--load needs a running service to watch: name the address of its pprof, or the program after --")
	case in.live.Duration <= 0 || in.live.Duration > time.Hour:
		return errors.New("-d must be more than 0, and at most 1h")
	case in.live.Load != nil:
		return in.load.Check()
	}
	in.loadFlags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && !slices.Contains([]string{"insecure", "legacy-tls", "cacert", "cert", "key"}, flag.Name) {
			err = cmp.Or(err, fmt.Errorf("--%s shapes the load, so it needs --load URL", flag.Name))
		}
	})
	if flags.Changed("header") {
		return fmt.Errorf("%w; a header for pprof itself is --pprof-header", err)
	}
	return err
}

func (in *diagnoseInput) prepareClient() error {
	lines, err := headerline.Expand(in.headers)
	if err != nil {
		return fmt.Errorf("--pprof-header: %w", err)
	}
	in.live.Header = http.Header{}
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ":")
		in.live.Header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	in.live.TLS, err = in.load.Request.TLSConfig()
	return err
}

// gather returns the evidence that could be collected, with an error for the rest.
func (in *diagnoseInput) gather(cmd *cobra.Command) (found *evidence.Evidence, err error) {
	if in.isLive() {
		in.live.Progress = cmd.ErrOrStderr()
		found, err = capture.Run(cmd.Context(), in.live)
	}
	if len(in.files) == 0 {
		return found, err
	}
	// Files come last, so that a log has what was written during the run.
	read, readErr := evidence.Read(cmd.Context(), in.files, cmd.InOrStdin())
	if found != nil && read != nil {
		found.Fill(read)
	}
	return cmp.Or(found, read), errors.Join(err, exit.BadInput(readErr))
}
