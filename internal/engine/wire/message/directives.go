package message

import "iter"

// Directives is Members for a value such as Cache-Control, whose quoted arguments may hold commas.
func Directives(value []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		start, quoted := 0, false
		for i := 0; i <= len(value); i++ {
			switch {
			case i == len(value) || value[i] == ',' && !quoted:
				if directive := TrimSpace(value[start:i]); len(directive) > 0 && !yield(directive) {
					return
				}
				start = i + 1
			case value[i] == '"':
				quoted = !quoted
			case value[i] == '\\' && quoted && i+1 < len(value):
				i++
			}
		}
	}
}
