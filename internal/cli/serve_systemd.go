package cli

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/fullbore-go/fullbore/gateway"
	"github.com/fullbore-go/fullbore/internal/cli/upgrade"
)

// activatedSockets returns the sockets that systemd opened for this process.
func activatedSockets() (sockets []gateway.Socket, err error) {
	const unsetEnvironment = true // a successor gets them by the upgrade
	for _, file := range activation.Files(unsetEnvironment) {
		listener, err := upgrade.Listener(file)
		if err != nil {
			return nil, fmt.Errorf("the service manager's socket %q needs ListenStream= with a port, and Accept=no: %w", file.Name(), err)
		}
		sockets = append(sockets, gateway.Socket{Listener: listener, Name: file.Name()})
	}
	return sockets, nil
}

func underSystemd() bool { return os.Getenv("NOTIFY_SOCKET") != "" }

func notifyReady(log *slog.Logger)    { notify(log, daemon.SdNotifyReady) }
func notifyStopping(log *slog.Logger) { notify(log, daemon.SdNotifyStopping) }

func notifyReloading(log *slog.Logger) {
	notify(log, daemon.SdNotifyReloading+"\n"+daemon.SdNotifyMonotonicUsec())
}

// notifySuccessor comes from the old process, since systemd listens only to the one that it knows.
func notifySuccessor(log *slog.Logger, pid int) {
	notify(log, fmt.Sprintf("MAINPID=%d\n%s", pid, daemon.SdNotifyReady))
}

func notify(log *slog.Logger, state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		log.Warn("cannot notify the service manager", "error", err)
	}
}
