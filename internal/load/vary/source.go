package vary

import (
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/fullbore-go/fullbore/internal/engine/uuid"
	"github.com/fullbore-go/fullbore/internal/input/suggest"
	"github.com/fullbore-go/fullbore/internal/output/printable"
)

const maxRandomText = 1 << 20

var builtIn = []string{"counter", "random", "text", "uuid"}

func (v *Values) source(name string, place Place, seed uint64) (source, error) {
	if v.Table.has(name) {
		return v.Table.source(name, place)
	}
	word, rest, _ := strings.Cut(name, " ")
	rest = strings.TrimSpace(rest)
	switch {
	case word == "raw" && v.Table.findColumn(rest) != "":
		return v.Table.source(v.Table.findColumn(rest), unescaped(place))
	case word == "counter":
		return counter(rest)
	case word == "random":
		return randomNumber(rest, seed)
	case word == "text":
		s, err := randomText(rest, seed)
		return asString(s, place), err
	case name == "uuid":
		return asString(randomUUID(seed), place), nil
	case v.Table.findColumn(name) != "": // last, so that a column UUID leaves {{uuid}} alone
		return v.Table.source(v.Table.findColumn(name), place)
	}
	known := builtIn
	columns := "a column of --csv"
	if v.Table != nil {
		known = slices.Concat(v.Table.names, known)
		columns = "a column (" + printable.Clip(strings.Join(v.Table.names, ", "), 300) + ")"
	}
	if hint := suggest.Hint(name, known); hint != "" {
		return nil, errors.New("there is no such value" + hint)
	}
	return nil, fmt.Errorf("there is no such value; use counter, random, text, uuid or %s, or --literal to send braces as they are", columns)
}

func asString(s source, place Place) source {
	if place != JSON {
		return s
	}
	return func(dst []byte, number uint64) []byte { return append(s(append(dst, '"'), number), '"') }
}

// integers reads arguments, and returns nil if one is not a whole number.
func integers(text string) (all []int64) {
	for word := range strings.FieldsSeq(text) {
		n, err := strconv.ParseInt(word, 10, 63)
		if err != nil {
			return nil
		}
		all = append(all, n)
	}
	return all
}

func counter(arguments string) (source, error) {
	first := int64(1)
	if given := integers(arguments); len(given) == 1 {
		first = given[0]
	} else if arguments != "" {
		return nil, errors.New("write {{counter}}, or with its first value {{counter 1000}}")
	}
	return func(dst []byte, number uint64) []byte { return strconv.AppendInt(dst, first+int64(number), 10) }, nil
}

func randomNumber(arguments string, seed uint64) (source, error) {
	bounds := integers(arguments)
	if arguments == "" {
		bounds = []int64{0, 1<<31 - 1}
	}
	if len(bounds) != 2 || bounds[0] > bounds[1] {
		return nil, errors.New("give the lowest and the highest whole number, as in {{random 1 100}}")
	}
	low, span := bounds[0], uint64(bounds[1]-bounds[0])+1
	return func(dst []byte, number uint64) []byte {
		random := generatorOf(seed, number)
		offset, _ := bits.Mul64(random.Uint64(), span)
		return strconv.AppendInt(dst, low+int64(offset), 10)
	}, nil
}

func randomText(arguments string, seed uint64) (source, error) {
	const letters = "abcdefghijklmnopqrstuvwxyz234567"
	length := integers(arguments)
	if len(length) != 1 || length[0] < 1 || length[0] > maxRandomText {
		return nil, fmt.Errorf("give a length from 1 to %d, as in {{text 16}}", maxRandomText)
	}
	return func(dst []byte, number uint64) []byte {
		random := generatorOf(seed, number)
		for range length[0] {
			dst = append(dst, letters[random.Uint64()%uint64(len(letters))])
		}
		return dst
	}, nil
}

func randomUUID(seed uint64) source {
	return func(dst []byte, number uint64) []byte {
		random := generatorOf(seed, number)
		return uuid.Append(dst, random.Uint64(), random.Uint64())
	}
}

func generatorOf(seed, number uint64) (random rand.PCG) {
	const golden = 0x9e3779b97f4a7c15 // sets neighbouring numbers far apart
	random.Seed(seed, number*golden)
	return random
}
