package echo

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/fullbore-go/fullbore/internal/input/units"
)

// noSize is the size of a response that describes its request.
const noSize = -1

// A responseSpec is the response that a query asks for.
type responseSpec struct {
	status int
	size   int64
	delay  time.Duration
}

// A queryReader remembers the last value of each parameter, since a load test repeats it and parsing allocates.
type queryReader struct {
	status lastValue[int]
	size   lastValue[int64]
	delay  lastValue[time.Duration]
}

// read ignores the parameters that it does not know: they are there to be echoed.
func (r *queryReader) read(target []byte) (s responseSpec, err error) {
	s = responseSpec{status: http.StatusOK, size: noSize}
	_, query, _ := bytes.Cut(target, []byte("?"))
	for len(query) > 0 {
		var parameter []byte
		parameter, query, _ = bytes.Cut(query, []byte("&"))
		name, value, _ := bytes.Cut(parameter, []byte("="))
		switch string(name) {
		case "status":
			s.status, err = r.status.read(value, parseStatus)
		case "size":
			s.size, err = r.size.read(value, parseSize)
		case "delay":
			s.delay, err = r.delay.read(value, parseDelay)
		}
		if err != nil {
			return s, fmt.Errorf("?%s=: %w", name, err)
		}
	}
	return s, nil
}

type lastValue[T any] struct {
	text  string
	value T
}

func (m *lastValue[T]) read(escaped []byte, parse func(string) (T, error)) (value T, err error) {
	if m.text != "" && m.text == string(escaped) {
		return m.value, nil
	}
	text, err := url.QueryUnescape(string(escaped))
	if err != nil {
		return value, err
	}
	if text == "" {
		return value, errors.New("the value is missing")
	}
	value, err = parse(text)
	if err == nil {
		m.text, m.value = string(escaped), value
	}
	return value, err
}

func parseStatus(text string) (int, error) {
	status, err := strconv.Atoi(text)
	if err != nil || status < 200 || status > 599 {
		return 0, fmt.Errorf("%q is not a status from 200 to 599", text)
	}
	return status, nil
}

func parseSize(text string) (int64, error) {
	size, err := units.ParseSize(text)
	return int64(size), err
}

func parseDelay(text string) (time.Duration, error) {
	var delay units.Duration
	err := delay.Set(text)
	return time.Duration(delay), err
}
