package hpack

import (
	"encoding/binary"
	"slices"
	"strings"

	reference "golang.org/x/net/http2/hpack"
)

const (
	shortestCode = 5
	longestCode  = 30
	// stepBits is how much input one look-up takes: enough for two of the common symbols.
	stepBits = 12
)

// A step is what the next stepBits of input decode to. Its count is 0 at the start of a longer code.
type step struct {
	symbols     [2]byte
	count, bits uint8
}

// A huffmanCode is the code of RFC 7541 Appendix B. It is canonical, so the lengths define it.
type huffmanCode struct {
	steps   [1 << stepBits]step
	symbols [longestCode + 1][]byte // by length, in the order of their codes
	first   [longestCode + 1]uint32 // the lowest code of each length
}

var huffman huffmanCode

func init() { huffman.build() }

func (h *huffmanCode) build() {
	for symbol := range 256 {
		// Eight copies take as many bytes as one takes bits.
		bits := reference.HuffmanEncodeLength(strings.Repeat(string([]byte{byte(symbol)}), 8))
		h.symbols[bits] = append(h.symbols[bits], byte(symbol))
	}
	for bits := shortestCode; bits < longestCode; bits++ {
		h.first[bits+1] = (h.first[bits] + uint32(len(h.symbols[bits]))) << 1
	}
	for i := range h.steps {
		s := &h.steps[i]
		for s.count < 2 {
			symbol, bits := h.one(uint64(i)<<(64-stepBits)<<s.bits, stepBits-uint(s.bits))
			if bits == 0 {
				break
			}
			s.symbols[s.count] = symbol
			s.count++
			s.bits += uint8(bits)
		}
	}
}

// one decodes the symbol in the top held bits of window. It takes 0 bits if there is none, or EOS.
func (h *huffmanCode) one(window uint64, held uint) (symbol byte, bits uint) {
	for bits = shortestCode; bits <= min(held, longestCode); bits++ {
		if i := uint32(window>>(64-bits)) - h.first[bits]; i < uint32(len(h.symbols[bits])) {
			return h.symbols[bits][i], bits
		}
	}
	return 0, 0
}

// appendHuffman appends the text that src encodes.
func appendHuffman(dst, src []byte) (_ []byte, ok bool) {
	n := len(dst)
	dst = slices.Grow(dst, len(src)*8/shortestCode+2)
	dst = dst[:cap(dst)]
	var window uint64
	var held uint
	for {
		if held < longestCode {
			if len(src) >= 4 {
				window |= uint64(binary.BigEndian.Uint32(src)) << ((32 - held) & 63)
				held, src = held+32, src[4:]
			} else {
				for _, c := range src {
					window |= uint64(c) << ((56 - held) & 63)
					held += 8
				}
				src = nil
			}
		}
		s := huffman.steps[window>>(64-stepBits)]
		if s.count == 0 || uint(s.bits) > held {
			symbol, bits := huffman.one(window, held)
			if bits == 0 {
				// Only padding may be left: under a byte, and all ones (RFC 7541 §5.2).
				return dst[:n], held < 8 && window == ^(^uint64(0)>>held)
			}
			s = step{symbols: [2]byte{symbol}, count: 1, bits: uint8(bits)}
		}
		*(*[2]byte)(dst[n:]) = s.symbols
		n += int(s.count)
		window <<= s.bits & 63
		held -= uint(s.bits)
	}
}
