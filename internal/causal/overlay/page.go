package overlay

// This file is compiled twice: here, and into the program's runtime. It can import nothing, and its names must not
// collide with the runtime's. Both sides use atomic operations on the words that change.

const (
	// causalPageFD is the descriptor by which the program inherits the memory that it shares with the profiler.
	causalPageFD = 3
	causalMagic  = 0x66756c6c626f7265

	// causalFractionOne is 1 in a fraction.
	causalFractionOne = 1 << 16
)

// A causalPage is the start of the shared memory. One mark for each byte of the program's code follows it.
type causalPage struct {
	// The profiler sets these before the program starts.
	magic          uint64
	text, textSize uint64
	period         int64
	paced          uint64

	// These describe the experiment. floor is the delay when it began: no thread has to catch up on delay below that.
	speedup   int64
	floor     int64
	recording uint64
	// iterations asks a benchmark for one run, and returns to zero when that is over.
	iterations int64

	started uint64
	// errno is why a thread could not be sampled.
	errno uint64
	_     [64]byte

	// delay is the global delay: the most that any thread's clock is behind the real one. The others must catch up.
	delay int64
	_     [64]byte

	inTarget                     int64
	allocated, allocatedInTarget int64
	recorded                     int64
	// ownPolls counts the program's own calls of epoll_wait, whose events are not held back.
	ownPolls uint64
	_        [64]byte

	points [64]causalPoint
	queues [256]causalQueue
	sites  [4096]causalSite
	// records holds stacks: the length of the record, its CPU time, and then the frames.
	records [1 << 22]uint64
}

// The marks of a byte of code.
const (
	causalInTarget = 1 << iota
	causalInCollector
)

// The kinds of point, in the order of Kind.
const (
	causalThroughput = iota
	causalLatency
	causalIterations
)

type causalPoint struct {
	// named is set last, when the kind and the name can be read.
	named, kind, length uint64
	name                [96]byte
	_                   [8]byte

	count uint64
	// time is when the last unit of a throughput was finished, and otherwise a sum.
	time int64
	_    [48]byte
}

// A causalQueue records how full a channel gets. The first channel that hashes to it owns it until the profiler clears it.
type causalQueue struct {
	channel                     uint64
	minLength, maxLength, sends uint64
	_                           [32]byte
}

// A causalSite counts the samples in the segments of work that begin at one place. inTarget is a sum of fractions.
type causalSite struct{ samples, inTarget int64 }
