// Fullbore is an API gateway and a load tester. See "fullbore --help".
package main

import (
	"os"

	"github.com/fullbore-go/fullbore/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
