package stats

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"math/bits"
	"time"
)

type histogramJSON struct {
	Count uint64        `json:"count"`
	Min   time.Duration `json:"min_ns"`
	Max   time.Duration `json:"max_ns"`
	// Sum is a string because tools that read numbers as doubles would round it.
	Sum string `json:"sum_ns"`
	// Buckets holds a varint for each bucket from Min's to Max's. A zero is followed by the number of further zeros.
	Buckets []byte `json:"buckets"`
}

var errDamaged = errors.New("a histogram is damaged: its buckets, count, minimum, maximum and sum disagree")

// MarshalJSON writes a compact form from which UnmarshalJSON restores everything.
func (h Histogram) MarshalJSON() ([]byte, error) {
	packed := []byte{}
	_, buckets := h.used()
	for i := 0; i < len(buckets); i++ {
		packed = binary.AppendUvarint(packed, buckets[i])
		if buckets[i] == 0 {
			gap := i
			for buckets[i+1] == 0 { // the last bucket holds the maximum, so it is never empty
				i++
			}
			packed = binary.AppendUvarint(packed, uint64(i-gap))
		}
	}
	sum := new(big.Int).SetBytes(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, h.sumHigh), h.sumLow))
	return json.Marshal(histogramJSON{h.count, h.min, h.max, sum.String(), packed})
}

// UnmarshalJSON refuses a histogram that Record could not have made.
func (h *Histogram) UnmarshalJSON(data []byte) error {
	var saved histogramJSON
	if err := json.Unmarshal(data, &saved); err != nil {
		return err
	}
	if saved.Count == 0 && len(saved.Buckets) == 0 {
		*h = Histogram{}
		return nil
	}
	if saved.Min < 0 || saved.Max < saved.Min || saved.Count > math.MaxInt64 {
		return errDamaged
	}
	read := Histogram{count: saved.Count, min: saved.Min, max: saved.Max, packed: saved.Buckets}
	if _, valid := read.unpack(); !valid || !read.parseSum(saved.Sum) {
		return errDamaged
	}
	*h = read
	return nil
}

// unpack returns the buckets from the minimum's to the maximum's, and whether they agree with the count.
func (h *Histogram) unpack() (buckets []uint64, valid bool) {
	buckets = make([]uint64, bucketOf(h.max)-bucketOf(h.min)+1)
	packed := h.packed
	left := h.count
	next := 0
	for len(packed) > 0 {
		n, size := binary.Uvarint(packed)
		if size <= 0 || n > left || next >= len(buckets) {
			return nil, false
		}
		buckets[next] = n
		packed = packed[size:]
		left -= n
		next++
		if n == 0 {
			gap, size := binary.Uvarint(packed)
			if size <= 0 || gap > bucketCount {
				return nil, false
			}
			packed, next = packed[size:], next+int(gap)
		}
	}
	return buckets, left == 0 && buckets[0] > 0 && buckets[len(buckets)-1] > 0
}

func (h *Histogram) parseSum(text string) bool {
	const digitsOf128Bits = 39
	if len(text) > digitsOf128Bits {
		return false
	}
	sum, ok := new(big.Int).SetString(text, 10)
	if !ok || sum.Sign() < 0 || sum.BitLen() > 128 {
		return false
	}
	raw := sum.FillBytes(make([]byte, 16))
	h.sumHigh = binary.BigEndian.Uint64(raw)
	h.sumLow = binary.BigEndian.Uint64(raw[8:])
	if h.sumHigh >= h.count {
		return false
	}
	mean, _ := bits.Div64(h.sumHigh, h.sumLow, h.count)
	return uint64(h.min) <= mean && mean <= uint64(h.max)
}
