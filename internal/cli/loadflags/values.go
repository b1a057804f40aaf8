package loadflags

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/fullbore-go/fullbore/internal/input/units"
	"github.com/fullbore-go/fullbore/internal/load/result"
)

// This file holds the flags' own types. Their String is empty, since the usage text states the defaults.

// A countList is a list of whole numbers. Its hint helps a user who gave the flag what it takes in another tool.
type countList struct {
	list *[]int
	hint string
}

func (c *countList) Set(text string) error {
	*c.list = nil
	for word := range strings.SplitSeq(text, ",") {
		n, err := strconv.Atoi(strings.TrimSpace(word))
		if err != nil {
			return errors.New("write a whole number, or a list such as 1,10,50" + c.hint)
		}
		*c.list = append(*c.list, n)
	}
	return nil
}

func (*countList) String() string { return "" }
func (*countList) Type() string   { return "counts" }

type count uint64

func (c *count) Set(text string) error {
	n, err := strconv.ParseUint(strings.ReplaceAll(text, "_", ""), 10, 64)
	if err != nil || n == 0 {
		return errors.New("write a whole number above 0")
	}
	*c = count(n)
	return nil
}

func (*count) String() string { return "" }
func (*count) Type() string   { return "count" }

type positiveDuration struct {
	value *time.Duration
	hint  string
}

func (p *positiveDuration) Set(text string) error {
	if err := (*units.Duration)(p.value).Set(text); err != nil {
		if strings.ContainsAny(text, "{[=@") {
			return fmt.Errorf("%w%s", err, p.hint)
		}
		return err
	}
	if *p.value <= 0 {
		return errors.New("it must be above 0")
	}
	return nil
}

func (*positiveDuration) String() string { return "" }
func (*positiveDuration) Type() string   { return "duration" }

type shard result.Shard

func (s *shard) Set(text string) error {
	index, total, _ := strings.Cut(text, "/")
	var indexErr, countErr error
	s.Index, indexErr = strconv.Atoi(index)
	s.Count, countErr = strconv.Atoi(total)
	if indexErr != nil || countErr != nil || s.Count < 1 {
		return errors.New("write the index, from 0, and the count, such as 0/3")
	}
	return nil
}

func (*shard) String() string { return "" }
func (*shard) Type() string   { return "index/count" }

type startTime time.Time

func (m *startTime) Set(text string) error {
	const maxDistance = 24 * time.Hour
	at, err := time.Parse(time.RFC3339, text)
	if seconds, numberErr := strconv.ParseFloat(text, 64); numberErr == nil {
		at, err = time.UnixMicro(int64(seconds*1e6)), nil
	}
	if err != nil {
		return errors.New("write a time with its zone, such as 2030-01-02T15:04:05Z, or Unix seconds")
	}
	if time.Until(at).Abs() > maxDistance {
		return fmt.Errorf("%s is more than a day from now", at.UTC().Format(time.RFC3339))
	}
	*m = startTime(at)
	return nil
}

func (*startTime) String() string { return "" }
func (*startTime) Type() string   { return "time" }
