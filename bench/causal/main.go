// Causal holds small programs whose speed-ups can be applied for real, to check what fullbore causal predicts.
//
//	fullbore causal ./bench/causal -- parallel    # the prediction
//	go run ./bench/causal parallel -real          # the truth, as JSON
//
// The servers need load from outside in both cases.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"
)

// A program works until the process ends.
type program struct {
	run   func() error
	dials []*dial
}

var programs = map[string]program{
	"parallel": {runParallel, []*dial{longerWork, shorterWork}},
	"lock":     {runLock, []*dial{insideWork, outsideWork}},
	"pipeline": {runPipeline, []*dial{transformWork, decodeWork}},
	"sleep":    {runSleep, []*dial{renderWork, authorizeWork}},
	"span":     {runSpan, []*dial{answerWork, tidyWork}},
	"server":   {runServer, []*dial{encodeWork, validateWork}},
	"backend":  {runCaller, []*dial{prepareWork, digestWork}},
	"alloc":    {runAlloc, []*dial{allocateWork, checksumWork}},
	"stack":    {runStack, []*dial{reuseWriters}},
	"index":    {runIndex, []*dial{rebuildWork, lookupWork}},
	"journal":  {runJournal, []*dial{packWork, formatWork}},
	"gather":   {runGather, []*dial{scoreWork, mergeWork}},
	"batch":    {runBatch, []*dial{parseWork, sealWork}},
	"http2":    {runHTTP2, nil},
	peerName:   {runPeer, nil},
}

var (
	duration = flag.Duration("d", 0, "end after this `time`; with -real the default is 10s")
	measure  = flag.Bool("real", false, "apply each speed-up in turn, and print the gains")
	speedup  = flag.Float64("speedup", 0.5, "the `share` of a target's work that -real leaves out")
	address  = flag.String("listen", "127.0.0.1:8080", "the `address` of a server")
	clients  = flag.Int("clients", 2, "callers in the programs sleep and backend")
)

func main() {
	if len(os.Args) < 2 || programs[os.Args[1]].run == nil {
		fmt.Fprintf(os.Stderr, "usage: causal PROGRAM [flags], where PROGRAM is one of %v\n", slices.Sorted(maps.Keys(programs)))
		flag.PrintDefaults()
		os.Exit(2)
	}
	chosen := programs[os.Args[1]]
	_ = flag.CommandLine.Parse(os.Args[2:]) // it exits on an error
	ended := make(chan error)
	go func() { ended <- chosen.run() }()
	switch {
	case *measure:
		go func() { ended <- json.NewEncoder(os.Stdout).Encode(measureGains(chosen.dials)) }()
	case *duration > 0:
		time.AfterFunc(*duration, func() { ended <- nil })
	}
	if err := <-ended; err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
