package loop

import (
	"fmt"
	"runtime/debug"
)

// A panic on a loop is logged, and closes at most the connection that was being served.

// stepRecovering calls step, and closes c if that panics.
func (l *Loop) stepRecovering(c *Conn, step func(*Conn)) {
	defer func() {
		if r := recover(); r != nil {
			l.failOnPanic(c, r)
		}
	}()
	step(c)
}

// failOnPanic logs a panic, and fails the connection that it happened on.
func (l *Loop) failOnPanic(c *Conn, recovered any) {
	err := fmt.Errorf("%w: %v", ErrPanic, recovered)
	l.logPanic(err)
	l.callRecovering(func() { c.fail(err) })
}

// callRecovering runs f, which belongs to no connection, and logs its panic.
func (l *Loop) callRecovering(f func()) {
	defer func() {
		if r := recover(); r != nil {
			l.logPanic(fmt.Errorf("%w: %v", ErrPanic, r))
		}
	}()
	f()
}

func (l *Loop) logPanic(err error) {
	l.log.Error("recovered from a bug; please report it", "error", err, "stack", string(debug.Stack()))
}
