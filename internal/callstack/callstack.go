// Package callstack holds the stacks of another Go program, and tells that program's own frames from those of
// the standard library and of its dependencies.
package callstack

// A Frame is one line of one function.
type Frame struct {
	Function string `json:"function"`
	File     string `json:"file"`
	Line     int    `json:"line"`
}

// A Stack runs from the innermost call outwards. An inlined call has a frame like any other.
type Stack []Frame
