package vary

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/engine/wire/message"
	"github.com/fullbore-go/fullbore/internal/input/table"
)

// read returns the table for a template.
func read(csv, template string, place Place) (*Table, error) {
	names := Names{}
	names.Add(template, place)
	return parseTable("v.csv", strings.NewReader(csv), table.Format{}, names)
}

func render(t *testing.T, csv, text string, place Place, number uint64) string {
	t.Helper()
	table, err := read(csv, text, place)
	if err != nil {
		t.Fatal(err)
	}
	template, err := (&Values{Table: table}).Parse(text, place)
	if err != nil {
		t.Fatal(err)
	}
	return string(template.Append(nil, number))
}

func TestValuesAreEscapedForTheirPlace(t *testing.T) {
	const csv = "v,n\n\"/a b?c=\"\"é\"\"\",007\nx,12\n"
	for _, c := range []struct {
		text  string
		place Place
		want  string
	}{
		{"/{{v}}", URL, "/%2Fa%20b%3Fc%3D%22%C3%A9%22"},
		{"{{raw%20v}}", URL, `/a%20b?c="%C3%A9"`},
		{"k={{ v }}", Form, "k=%2Fa%20b%3Fc%3D%22%C3%A9%22"},
		{`{"a\"":"{{v}}","b":{{n}},"c":{"d":{{counter 5}}}}`, JSON, `{"a\"":"/a b?c=\"é\"","b":"007","c":{"d":7}}`},
		{"{{v}} {{counter}} {{random -3 -3}} {{}}", Plain, `/a b?c="é" 3 -3 {{}}`},
	} {
		if got := render(t, csv, c.text, c.place, 2); got != c.want {
			t.Errorf("%s gave %s, want %s", c.text, got, c.want)
		}
	}
	if template, err := new(Values).Parse("\xff{{v}}", Plain); err != nil || template.Varies() {
		t.Errorf("bytes that are not text hold a placeholder: %v", err)
	}
}

func TestRandomValuesVaryAndRepeatForOneRequest(t *testing.T) {
	template, err := new(Values).Parse("{{uuid}} {{text 9}} {{random 1 6}}{{random 1 6}}", Plain)
	if err != nil {
		t.Fatal(err)
	}
	shape := regexp.MustCompile(`^([0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}) ([a-z2-7]{9}) ([1-6]{2})$`)
	distinct := [3]map[string]bool{{}, {}, {}}
	for n := range uint64(2000) {
		match := shape.FindStringSubmatch(string(template.Append(nil, n)))
		if match == nil || match[0] != string(template.Append(nil, n)) {
			t.Fatalf("request %d got %s", n, template.Append(nil, n))
		}
		for i := range distinct {
			distinct[i][match[i+1]] = true
		}
	}
	if len(distinct[0]) != 2000 || len(distinct[1]) < 1999 || len(distinct[2]) != 36 {
		t.Errorf("there were %d, %d and %d distinct values", len(distinct[0]), len(distinct[1]), len(distinct[2]))
	}
}

func TestTablesAsPeopleSaveThem(t *testing.T) {
	for _, csv := range []string{
		"a,b\n1,2\n3,4", "a, b\n1, 2\n3, \"4\"", "a;b\r\n1;2\r\n3;4\r\n", "a\tb\n1\t2\n3\t4\n", "a,b\r1,2\r3,4\r",
		"Users\n\na,b\n1,2\n,\n3,4\n\n", "Users,,\n a , b ,\n1,2,\n3,4,\n", "sep=;\na;b\n1;2\n3;4\n",
		"A,B\n1,2\n3,4\n", "A,a,b\n0,1,2\n0,3,4\n", "# Exported: today\n# Source: shop\na,b\n1,2\n3,4\n", "#,a,b\n1,1,2\n2,3,4\n",
		"a|b\n1|2\n3|4\n", "Users, March\na,b\n1,2\n3,4\n", "Users, March\na;b\n1;2\n3;4\n", "Left,,Right\na,c,b\n1,0,2\n3,0,4\n",
		"# Columns: x,a,b\nx,a,b\n0,1,2\n0,3,4\n", "a;\"x,\ny\";b\n1;0,5;2\n3;0,5;4\n", "The \"big\" list\na,b\na,b\n3,4\n",
	} {
		if got := render(t, csv, "{{a}}{{b}}", Plain, 3); got != "34" {
			t.Errorf("%q gave %q", csv, got)
		}
	}
	for csv, want := range map[string]string{
		"a,b\n": "at least one row", "a,b\n1,2\n3\n": "v.csv:3: ", "a,a\n1,2\n": "two columns", "a\n\"1\n": "v.csv:2: ", "a\n\xe9\n": "UTF-8",
		"x\n\na,b\n1,2,3\n": "v.csv:4: the row has more cells", "1,2\n3,4\n": "no header names a column for {{a}}", "": "is empty",
		"A\na;b\n1;2\n":  "--csv-separator semicolon --csv-header 2, or --csv-separator none --csv-header 1",
		"a,\na,b\n1,2\n": "--csv-header 1, or --csv-header 2", "a\n\"" + strings.Repeat("x\n", 3<<20): "a quote does not close",
	} {
		if _, err := read(csv, "{{a}}", Plain); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q gave %v, want %q", csv, err, want)
		}
	}
}

func TestOneColumnKeepsEveryRowWhole(t *testing.T) {
	for _, value := range []string{"sid=1; lang=en", "text/html, */*", "a\tb", "a|b;c,d", "cookie"} {
		for _, header := range []string{"cookie\n", "Sessions, March\n\"\"\nCookie\r\n", "\"cookie\"\n"} {
			csv := header + value + "\n" + value + "2\n"
			if got := render(t, csv, "{{cookie}}", Plain, 0) + render(t, csv, "{{cookie}}", Plain, 1); got != value+value+"2" {
				t.Errorf("%q gave %q", csv, got)
			}
		}
	}
}

func TestRowsKnowTheirLines(t *testing.T) {
	table, err := read("Title\n\na\n1\n2\n\n\"3\n3\"\n4\n5\n", "{{a}}", Plain)
	if err != nil {
		t.Fatal(err)
	}
	for row, want := range []string{"v.csv:4", "v.csv:5", "v.csv:7", "v.csv:9", "v.csv:10", "v.csv:4"} {
		if got := table.Where(uint64(row)); got != want {
			t.Errorf("row %d is at %s", row, got)
		}
	}
}

func TestAColumnInAnotherCaseIsNeverAGuess(t *testing.T) {
	const csv = "ID,Id,COUNTER\n1,2,30\n"
	if got := render(t, csv, "{{counter}} {{raw counter}}", Plain, 0); got != "1 30" {
		t.Errorf("got %q", got)
	}
	table, _ := read(csv, "{{id}}", Plain)
	if _, err := (&Values{Table: table}).Parse("{{id}}", Plain); err == nil {
		t.Error("one of two columns was taken for {{id}}")
	}
}

// FuzzValuesCannotBreakOut also takes its input as a template.
func FuzzValuesCannotBreakOut(f *testing.F) {
	f.Add("v\n\"a\"\"\r\n%#\"\n")
	f.Add("v;w\n{};{{random 1 2}}{{raw v}}{{text 3}}")
	f.Fuzz(func(t *testing.T, csv string) {
		table, _ := read(csv, csv+"{{v}}", JSON)
		values := &Values{Table: table}
		if template, err := values.Parse(csv, JSON); err == nil {
			template.Append(nil, 1)
		}
		for place, c := range map[Place]struct {
			text  string
			valid func([]byte) bool
		}{URL: {"/{{v}}?{{v}}", message.IsTarget}, Header: {"{{raw v}}", message.IsValue}, JSON: {`["{{v}}",{{v}}]`, json.Valid}} {
			if template, err := values.Parse(c.text, place); err == nil && !c.valid(template.Append(nil, 1)) {
				t.Errorf("%s gave %q", c.text, template.Append(nil, 1))
			}
		}
	})
}
