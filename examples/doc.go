// Package examples holds programs that run as they stand, and the tests that prove it.
package examples
