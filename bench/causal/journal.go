package main

import (
	"compress/flate"
	"io"
	"math/rand/v2"
	"strconv"
)

var (
	formatWork = &dial{function: "main.format", normal: 2400}
	packWork   = &dial{function: "main.pack", normal: 8}
)

// runJournal has callers who each format a record, and wait until one writer has compressed it.
func runJournal() error {
	type entry struct {
		text    []byte
		written chan struct{}
	}
	entries := make(chan entry, 16)
	for range 8 {
		go func() {
			for e := (entry{written: make(chan struct{})}); ; progress() {
				e.text = format(e.text[:0])
				entries <- e
				<-e.written
			}
		}()
	}
	packer, err := flate.NewWriter(io.Discard, flate.BestSpeed)
	for err == nil {
		e := <-entries
		err = pack(packer, e.text)
		e.written <- struct{}{}
	}
	return err
}

func format(text []byte) []byte {
	for range formatWork.amount() {
		text = strconv.AppendFloat(text, rand.Float64(), 'f', -1, 64)
	}
	return text
}

func pack(packer *flate.Writer, text []byte) (err error) {
	for range packWork.amount() {
		_, err = packer.Write(text[:4<<10])
		if err == nil {
			err = packer.Flush()
		}
	}
	return err
}
