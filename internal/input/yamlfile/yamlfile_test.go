package yamlfile

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

type part struct {
	Size   int    `key:"size,short" default:"4"`
	Offset int    `key:"offset,signed"`
	Input  string `key:"input,file"`
	Output string `key:"output,file,output"`
}

type whole struct {
	Parts []part           `key:"parts"`
	Named map[string]*part `key:"named"`
}

func decodeWhole(text string) (*whole, *Report) {
	w := new(whole)
	r := Decode(Document{Name: "f.yaml", Text: []byte(text), Dir: "dir", LookupEnv: os.LookupEnv}, w)
	CheckValues(r, w, Root)
	return w, r
}

func TestTagsDirectTheReading(t *testing.T) {
	w, r := decodeWhole("parts: [2, {offset: -1, input: a, output: b}, {output: stdout}]")
	want := []part{{Size: 2}, {Offset: -1, Input: filepath.Join("dir", "a"), Output: filepath.Join("dir", "b")}, {Output: "stdout"}}
	if r.Failed() || !slices.Equal(w.Parts, want) {
		t.Fatalf("got %+v, %v", w, r.Err())
	}
	if got := InputFiles(w); !slices.Equal(got, []string{want[1].Input}) {
		t.Errorf("the input files are %q", got)
	}
}

func TestProblemsHaveTheirPositionAndPath(t *testing.T) {
	_, r := decodeWhole("named:\n  a.b: {size: -1}\nparts: [1, {offset: x}]")
	want := Problems{
		{"f.yaml", Position{2, 15}, `named["a.b"].size`, "size cannot be negative"},
		{"f.yaml", Position{3, 21}, "parts[1].offset", `offset: "x" is not a whole number`},
	}
	if got := r.Problems(); !slices.Equal(got, want) {
		t.Errorf("got %#v", got)
	}
}

func TestDefaultsReachInnerStructs(t *testing.T) {
	type outer struct {
		Inner part `key:"inner"`
	}
	if got := Defaults[outer](); got.Inner != (part{Size: 4}) {
		t.Errorf("got %+v", got)
	}
}
