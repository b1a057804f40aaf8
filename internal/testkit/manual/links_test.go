package manual

import (
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fullbore-go/fullbore/internal/testkit/testenv"
)

func TestLinksResolve(t *testing.T) {
	all, anchors := pages(t), map[string][]string{}
	for _, p := range all {
		anchors[p.path] = p.anchors
	}
	for _, p := range all {
		for _, link := range p.links {
			target, err := url.Parse(link.text)
			testenv.Must(t, err)
			if target.IsAbs() {
				continue
			}
			file := p.path
			if target.Path != "" {
				file = path.Join(path.Dir(p.path), target.Path)
			}
			if _, err := os.Stat(filepath.Join(root, file)); err != nil {
				t.Errorf("%s: there is no %s", link.place, file)
			} else if target.Fragment != "" && !slices.Contains(anchors[file], target.Fragment) {
				t.Errorf("%s: %s has no heading for #%s", link.place, file, target.Fragment)
			}
		}
	}
}

func TestReadmeLeadsToEveryPage(t *testing.T) {
	readme := testenv.ReadFile(t, root+"/README.md")
	for _, p := range pages(t) {
		if strings.HasPrefix(p.path, "docs/") && !strings.Contains(readme, "]("+p.path+")") {
			t.Errorf("README.md has no link to %s", p.path)
		}
	}
}
