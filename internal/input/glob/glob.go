// Package glob finds the files that a pattern such as sites/*.yaml names, as a shell would.
package glob

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// From returns a pattern that starts in dir, whose own name is no pattern. An empty one stays empty.
func From(dir, pattern string) string {
	if pattern == "" || filepath.IsAbs(pattern) {
		return pattern
	}
	if filepath.Separator != '\\' {
		dir = strings.ReplaceAll(dir, `\`, `\\`)
	}
	return filepath.Join(escaper.Replace(dir), pattern)
}

var (
	escaper   = strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]")
	unescaper = strings.NewReplacer("[*]", "*", "[?]", "?", "[[]", "[")
	remover   = strings.NewReplacer("[*]", "", "[?]", "", "[[]", "")
)

func hasWildcard(pattern string) bool { return strings.ContainsAny(remover.Replace(pattern), "*?[") }

func literal(pattern string) string {
	if filepath.Separator != '\\' {
		pattern = strings.ReplaceAll(pattern, `\\`, `\`)
	}
	return unescaper.Replace(pattern)
}

// Files lists the matches in the order of their names. A pattern without a wildcard names one file, whether or
// not it exists. A wildcard matches no folder, and no name with a leading dot, as editors' own files have.
// Unlike filepath.Glob, it reports a folder that cannot be read, whose files would else be silently missing.
func Files(pattern string) ([]string, error) {
	if !hasWildcard(pattern) {
		return []string{literal(pattern)}, nil
	}
	if _, err := filepath.Match(filepath.Base(pattern), ""); err != nil {
		return nil, err
	}
	paths, err := expand(filepath.Clean(pattern))
	return slices.DeleteFunc(paths, isFolder), err
}

func expand(pattern string) (paths []string, err error) {
	if !hasWildcard(pattern) {
		return []string{literal(pattern)}, nil
	}
	folders, err := expand(filepath.Dir(pattern))
	if err != nil {
		return nil, err
	}
	name := filepath.Base(pattern)
	for _, folder := range folders {
		entries, err := os.ReadDir(folder)
		if err != nil && (isFolder(folder) || errors.Is(err, fs.ErrPermission)) {
			return nil, err
		}
		for _, entry := range entries {
			matches, err := filepath.Match(name, entry.Name())
			if err != nil {
				return nil, err
			}
			if matches && (entry.Name()[0] != '.' || name[0] == '.') {
				paths = append(paths, filepath.Join(folder, entry.Name()))
			}
		}
	}
	return paths, nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
