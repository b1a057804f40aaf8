package table

import (
	"errors"
	"strconv"
	"strings"
)

// A Format is what the user says of a file. Its zero value leaves everything to the rule.
type Format struct {
	Separator Separator
	Header    HeaderLine
}

// A Separator sets cells apart. It is the value of --csv-separator.
type Separator rune

// OneColumn is the separator of a file that has none. Unicode reserves it, so no text holds it.
const OneColumn Separator = '\uffff'

var separatorNames = map[Separator]string{',': "comma", ';': "semicolon", '\t': "tab", '|': "bar", OneColumn: "none"}

// Set takes a separator or its name.
func (s *Separator) Set(text string) error {
	for separator, name := range separatorNames {
		if strings.EqualFold(text, name) || text == string(separator) || text == `\t` && separator == '\t' {
			*s = separator
			return nil
		}
	}
	return errors.New("write comma, semicolon, tab, bar, or none for a single column")
}

func (s Separator) String() string { return separatorNames[s] }

// Type is for a flag's usage text.
func (*Separator) Type() string { return "name" }

// A HeaderLine is the line, from 1, that names the columns. It is the value of --csv-header.
type HeaderLine int

// NoHeader says that no line does.
const NoHeader HeaderLine = -1

// Set takes a line's number, or none.
func (h *HeaderLine) Set(text string) error {
	if strings.EqualFold(text, "none") {
		*h = NoHeader
		return nil
	}
	line, err := strconv.Atoi(text)
	if err != nil || line < 1 || line > HeadLines {
		return errors.New("write the number of a line, from 1 to 100, or none")
	}
	*h = HeaderLine(line)
	return nil
}

func (h HeaderLine) String() string {
	if h == NoHeader {
		return "none"
	}
	return strconv.Itoa(int(h))
}

// Type is for a flag's usage text.
func (*HeaderLine) Type() string { return "line" }
