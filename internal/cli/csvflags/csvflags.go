// Package csvflags defines the flags that the commands which read CSV files share.
package csvflags

import (
	"github.com/spf13/pflag"

	"github.com/fullbore-go/fullbore/internal/input/table"
)

// Add defines the flags that decide how to read a file which could be read in two ways.
func Add(flags *pflag.FlagSet, format *table.Format) {
	flags.Var(&format.Separator, "csv-separator", "a CSV file's separator: comma, semicolon, tab, bar, or none for a single column")
	flags.Var(&format.Header, "csv-header", "the number of the line that names a CSV file's columns, or none")
}
