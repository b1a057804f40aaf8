package evidence

import (
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
)

// maxMemory is the memory limit for the parsed profiles and dumps of one diagnosis. A limit on file size would not do:
// a frame can be one byte in a file, and sixteen in memory.
const maxMemory = 256 << 20

// About how many bytes each part takes in memory, with the garbage of parsing it.
const (
	referenceBytes = 16  // a sample's reference to a location, or one of its values
	recordBytes    = 200 // a sample, a location, a line, a function or a mapping
	labelBytes     = 400
	stringBytes    = 32 // beside its text
	frameBytes     = 64 // on the stack of a dump
	goroutineBytes = 48
	dumpBytes      = 2048
)

var errOverBudget = errors.New("the profiles and dumps would take more than the limit of 256 MiB of memory, which holds about 12 million " +
	"stack frames; give fewer files, or shorter profiles")

// A Budget counts the memory that profiles and dumps take. The zero value has none spent.
type Budget struct {
	spent int64
	// extra is allowed beyond maxMemory.
	extra int64
}

func (b *Budget) charge(bytes int) error {
	if b.spent+int64(bytes) > maxMemory+b.extra {
		return errOverBudget
	}
	b.spent += int64(bytes)
	return nil
}

// HalfSpent reports whether half of the budget is used. Optional profiles should then be skipped.
func (b *Budget) HalfSpent() bool { return b.spent >= maxMemory/2 }

// The numbers of fields in profile.proto.
const (
	profileSample, profileLocation, profileString = 2, 4, 6
	sampleLabel                                   = 3
	locationLine                                  = 4
)

// parsedSize estimates the memory that parsing a profile takes, without taking any. It stops at damage, which is
// for the parser to report.
func parsedSize(data []byte) (size int) {
	eachField(data, func(number protowire.Number, content []byte) {
		switch number {
		case profileString:
			size += stringBytes + len(content)
		case profileSample:
			size += recordBytes + sampleSize(content)
		case profileLocation:
			size += recordBytes
			eachField(content, func(number protowire.Number, _ []byte) {
				if number == locationLine {
					size += frameBytes
				}
			})
		default:
			size += recordBytes + referenceBytes*countVarints(content)/2
		}
	})
	return size
}

func sampleSize(sample []byte) (size int) {
	eachField(sample, func(number protowire.Number, content []byte) {
		if number == sampleLabel {
			size += labelBytes
		} else {
			size += referenceBytes * max(1, countVarints(content))
		}
	})
	return size
}

// eachField visits the fields of a protobuf message. content is nil unless the field is length-delimited.
func eachField(message []byte, visit func(number protowire.Number, content []byte)) {
	for len(message) > 0 {
		number, wireType, tagSize := protowire.ConsumeTag(message)
		if tagSize < 0 {
			return
		}
		message = message[tagSize:]
		valueSize := protowire.ConsumeFieldValue(number, wireType, message)
		if valueSize < 0 {
			return
		}
		var content []byte
		if wireType == protowire.BytesType {
			content, _ = protowire.ConsumeBytes(message)
		}
		visit(number, content)
		message = message[valueSize:]
	}
}

func countVarints(packed []byte) (n int) {
	for _, c := range packed {
		if c < 0x80 {
			n++
		}
	}
	return n
}
