package status

import (
	_ "embed"
	"html/template"
	"strconv"
	"strings"
	"sync"

	"github.com/fullbore-go/fullbore/internal/output/printable"
)

var (
	//go:embed status.html
	markup string
	//go:embed status.css
	style string
	//go:embed refresh.js
	script string
)

var templates = sync.OnceValue(func() *template.Template {
	percent := func(share float64) string { return strconv.FormatFloat(100*share, 'f', 2, 64) + "%" }
	return template.Must(template.New("").Funcs(template.FuncMap{"text": printable.Line, "percent": percent}).Parse(markup))
})

func render[T grid | breakdown | sampleList | findings | navigation](name string, data T) (template.HTML, error) {
	var out strings.Builder
	err := templates().ExecuteTemplate(&out, name, data)
	return template.HTML(out.String()), err //nolint:gosec // html/template has escaped it
}
