package gateway

import (
	"errors"

	"github.com/fullbore-go/fullbore/internal/input/yamlfile"
)

// A Problem is one thing that is wrong with a [Config].
type Problem struct {
	// File, Line and Column say where the value stands. Only [Load] sets them.
	File         string
	Line, Column int
	// Path is the chain of keys that leads to the value, as a file spells them: routes[2].match.host.
	// Lists count from 0. It is empty for a problem with a whole file, such as bad YAML.
	Path string
	// Message says what is wrong, and often what to try.
	Message string
}

// String gives the place and the message in one line that is safe to print.
func (p Problem) String() string { return p.internal().String() }

func (p Problem) internal() yamlfile.Problem {
	return yamlfile.Problem{
		File:     p.File,
		Position: yamlfile.Position{Line: p.Line, Column: p.Column},
		Path:     yamlfile.Path(p.Path),
		Message:  p.Message,
	}
}

// Problems is the error for a [Config] that is not valid. It holds all that is wrong, not only the first.
// Use [errors.As] to get it.
type Problems []Problem

// Error has a line for each of the first 100 problems, and counts the rest.
func (problems Problems) Error() string {
	internal := make(yamlfile.Problems, len(problems))
	for i, p := range problems {
		internal[i] = p.internal()
	}
	return internal.Error()
}

// publicError turns internal problems into [Problems], and leaves any other error as it is.
func publicError(err error) error {
	var internal yamlfile.Problems
	if !errors.As(err, &internal) {
		return err
	}
	problems := make(Problems, len(internal))
	for i, p := range internal {
		problems[i] = Problem{File: p.File, Line: p.Line, Column: p.Column, Path: string(p.Path), Message: p.Message}
	}
	return problems
}
