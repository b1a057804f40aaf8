//go:build !linux

package watch

import "os"

// events never happen here, so a change is found when its file has its turn.
type events struct{}

func (*events) open([]*file)   {}
func (*events) close()         {}
func (*events) happened() bool { return false }

func sameChangeTime(_, _ os.FileInfo) bool { return true }
