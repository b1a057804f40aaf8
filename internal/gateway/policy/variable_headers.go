package policy

import (
	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/gateway/route"
	"github.com/fullbore-go/fullbore/internal/gateway/variable"
)

// variableHeaders are the configured headers whose values depend on the request.
type variableHeaders []*variable.Header

// splitByVariables compiles the fields that have variables. rule is the table of their route alone.
func splitByVariables(fields []message.Field, rule *route.Table) (fixed []message.Field, varying variableHeaders) {
	for _, f := range fields {
		if variable.In(string(f.Value)) {
			varying = append(varying, variable.NewHeader(string(f.Name), string(f.Value), rule))
		} else {
			fixed = append(fixed, f)
		}
	}
	return fixed, varying
}

// expand appends a field for each header, and its value to text. Those that come out empty have no value.
func (headers variableHeaders) expand(fields []message.Field, text []byte, r variable.Request) ([]message.Field, []byte) {
	for _, header := range headers {
		var f message.Field
		f, text = header.Expand(text, r)
		fields = append(fields, f)
	}
	return fields, text
}

func appendUnlessEmpty(fields []message.Field, f message.Field) []message.Field {
	if len(f.Value) == 0 {
		return fields
	}
	return append(fields, f)
}
