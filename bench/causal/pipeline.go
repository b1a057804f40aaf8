package main

var (
	decodeWork    = &dial{function: "main.decode", normal: 250 * microsecond}
	transformWork = &dial{function: "main.transform", normal: 600 * microsecond}
	emitWork      = &dial{function: "main.emit", normal: 100 * microsecond}
)

// runPipeline has three stages, of which the slowest sets the pace.
func runPipeline() error {
	decoded, transformed := make(chan uint64, 4), make(chan uint64, 4)
	go func() {
		for {
			decoded <- decode(1)
		}
	}()
	go func() {
		for x := range decoded {
			transformed <- transform(x)
		}
	}()
	for {
		sink.Add(emit(<-transformed))
		progress()
	}
}

func decode(x uint64) uint64 {
	for range decodeWork.amount() {
		x = x*multiplier + 1
	}
	return x
}

func transform(x uint64) uint64 {
	for range transformWork.amount() {
		x = x*multiplier + 1
	}
	return x
}

func emit(x uint64) uint64 {
	for range emitWork.amount() {
		x = x*multiplier + 1
	}
	return x
}
