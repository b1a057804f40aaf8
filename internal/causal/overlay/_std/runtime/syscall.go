// The system calls that the runtime has no function for.

package runtime

import "internal/goarch"

// The numbers of system calls on amd64 and arm64.
const (
	causalSysIoctl         = 16*goarch.IsAmd64 + 29*goarch.IsArm64
	causalSysPread         = 17*goarch.IsAmd64 + 67*goarch.IsArm64
	causalSysGetsockname   = 51*goarch.IsAmd64 + 204*goarch.IsArm64
	causalSysGetpeername   = 52*goarch.IsAmd64 + 205*goarch.IsArm64
	causalSysGetsockopt    = 55*goarch.IsAmd64 + 209*goarch.IsArm64
	causalSysFcntl         = 72*goarch.IsAmd64 + 25*goarch.IsArm64
	causalSysClockGettime  = 228*goarch.IsAmd64 + 113*goarch.IsArm64
	causalSysEpollWait     = 232*goarch.IsAmd64 + 22*goarch.IsArm64 // which has only epoll_pwait
	causalSysPpoll         = 271*goarch.IsAmd64 + 73*goarch.IsArm64
	causalSysEpollPwait    = 281*goarch.IsAmd64 + 22*goarch.IsArm64
	causalSysPerfEventOpen = 298*goarch.IsAmd64 + 241*goarch.IsArm64
	causalSysGetcpu        = 309*goarch.IsAmd64 + 168*goarch.IsArm64
	causalSysEpollPwait2   = 441
)

// causalSyscall does not grow the stack, so its arguments may point there.
//
//go:nosplit
//go:uintptrkeepalive
func causalSyscall(number, a, b, c, d uintptr) (result, errno uintptr) {
	result, _, errno = causalsys.Syscall6(number, a, b, c, d, 0, 0)
	return result, errno
}
