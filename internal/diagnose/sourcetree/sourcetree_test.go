package sourcetree

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"
)

func TestFindMapsPathsIntoTheTree(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, fstest.MapFS{
		"go.mod": {Data: []byte("module example.com/shop\n")}, "main.go": {}, "cmd/a/main.go": {}, "cmd/b/main.go": {},
		"store/put.go": {Data: []byte("\ufeffone\r\ntwo\r\n")}, "secret.txt": {},
	}); err != nil {
		t.Fatal(err)
	}
	tree := New(dir)
	for name, want := range map[string]string{
		"example.com/shop/main.go": "main.go", "example.com/shop/cmd/b/main.go": "cmd/b/main.go", "/build/cmd/a/main.go": "cmd/a/main.go",
		"C:/build/store/put.go": "store/put.go", "/build/other/put.go": "", "../secret.txt": "", filepath.Join(dir, "secret.txt"): "",
		"/go/pkg/mod/example.com/shop@v1.2.0/store/put.go": "store/put.go", "example.com/other@v1.0.0/main.go": "",
		"/home/ci@vm/shop/store/put.go": "store/put.go", "/home/ci@vm/go/pkg/mod/example.com/shop@v1.2.0/main.go": "main.go",
	} {
		if want != "" {
			want = filepath.Join(dir, want)
		}
		if got := tree.Find(name); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
	put := filepath.Join(dir, "store", "put.go")
	if got := Lines(New("").Find(put)); !slices.Equal(got, []string{"one", "two"}) {
		t.Errorf("with no tree, got %q", got)
	}
}
