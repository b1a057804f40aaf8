package files

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// A folder is all that decides which file a name leads to. Routes with equal ones share cache entries, also
// across reloads. The lists are joined with slashes, so that it can be compared.
type folder struct{ root, index, extensions string }

// A finding is what the disk said of one name. It never changes.
type finding struct {
	file     *file // nil if there is none to serve
	isFolder bool  // the name itself is one
	err      error // why the disk could not tell, or would not
}

// lookUp finds the file for a name: the name itself, then with each extension, then a folder's index. It
// blocks. former, which may be nil, is what was found before, and lends its bytes if they are the same.
func (f folder) lookUp(name string, former *file) finding {
	t, err := openTree(f.root)
	if err != nil {
		return finding{err: unlessMissing(err)}
	}
	defer t.root.Close()

	own, err := t.resolve(name)
	found := finding{isFolder: err == nil && own.info.IsDir(), err: unlessMissing(err)}
	if found.err != nil {
		return found
	}
	candidate := name
	if err != nil || !own.info.Mode().IsRegular() || strings.HasSuffix(name, "/") {
		candidate, own, err = t.firstFile(f.completions(name, found.isFolder))
	}
	if err == nil {
		found.file, err = t.load(candidate, own, former)
	}
	if err != nil {
		found.err = unlessMissing(err)
		return found
	}
	found.file.isIndex = candidate != name && path.Dir(candidate) == path.Clean(name)
	found.file.aliases = f.aliases(t, name, candidate, own.name)
	return found
}

// completions lists the names to try for one that is not a file's.
func (f folder) completions(name string, isFolder bool) (names []string) {
	if !strings.HasSuffix(name, "/") {
		for _, extension := range split(f.extensions) {
			names = append(names, name+extension)
		}
	}
	if isFolder {
		for _, index := range split(f.index) {
			names = append(names, path.Join(name, index))
		}
	}
	return names
}

// aliases lists the other paths of the file that was asked for as name, found as candidate and lies at target.
func (f folder) aliases(t *tree, name, candidate, target string) (aliases []alias) {
	add := func(other string, kind aliasKind) {
		if other != name {
			aliases = append(aliases, newAlias(other, kind))
		}
	}
	add(candidate, fullName)
	if target != candidate {
		add(target, linkTarget)
	}
	for _, own := range slices.Compact([]string{candidate, target}) {
		original := t.originalOf(own)
		if original != own {
			add(original, fullName)
		}
		if parent, base := path.Split(original); slices.Contains(split(f.index), base) {
			add(parent, shortName)
		}
		for _, extension := range split(f.extensions) {
			if short, found := strings.CutSuffix(original, extension); found {
				add(short, shortName)
			}
		}
	}
	return aliases
}

// diskFaults say nothing of whether a file exists. Any other error of a lookup means that it does not.
var diskFaults = []error{
	fs.ErrPermission, errChanged, syscall.EIO, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.EAGAIN,
	syscall.ESTALE, syscall.ETIMEDOUT, syscall.ENOTCONN, syscall.EHOSTDOWN,
}

func unlessMissing(err error) error {
	if slices.ContainsFunc(diskFaults, func(fault error) bool { return errors.Is(err, fault) }) {
		return err
	}
	return nil
}

// A tree is a root for the length of one lookup, so a root that is a symlink is followed anew each time.
type tree struct {
	path string // without symlinks
	root *os.Root
}

func openTree(root string) (*tree, error) {
	absolute, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	t := new(tree)
	t.path, err = filepath.EvalSymlinks(absolute)
	if err != nil {
		return nil, err
	}
	t.root, err = os.OpenRoot(t.path + string(filepath.Separator)) // with the separator, a FIFO fails at once
	return t, err
}

// A place is where a name leads.
type place struct {
	name     string // without symlinks, as in /a/b
	relative string // the same for os.Root
	info     fs.FileInfo
}

// resolve follows the symlinks of a name. os.Root alone would follow one to a dotfile, and refuse an
// absolute one that stays inside. It still does the opening, in case a symlink is swapped in meanwhile.
func (t *tree) resolve(name string) (place, error) {
	local, err := filepath.Localize(path.Join(".", name))
	if err != nil {
		return place{}, err
	}
	target, err := filepath.EvalSymlinks(filepath.Join(t.path, local))
	if err != nil {
		return place{}, err
	}
	relative, err := filepath.Rel(t.path, target)
	if err != nil || !filepath.IsLocal(relative) {
		return place{}, fs.ErrNotExist
	}
	p := place{name: t.withoutVolumeFolder(path.Join("/", filepath.ToSlash(relative))), relative: relative}
	if hasDotfile([]byte(p.name)) {
		return place{}, fs.ErrNotExist
	}
	p.info, err = os.Lstat(target)
	return p, err
}

// withoutVolumeFolder allows for Kubernetes, which mounts a ConfigMap as symlinks into the hidden folder
// that ..data points to.
func (t *tree) withoutVolumeFolder(name string) string {
	if !strings.HasPrefix(name, "/..") {
		return name
	}
	current, err := t.root.Readlink("..data")
	rest, inside := strings.CutPrefix(name, "/"+current+"/")
	if err != nil || !inside {
		return name
	}
	return "/" + rest
}

// firstFile passes over FIFOs and devices without opening them.
func (t *tree) firstFile(names []string) (string, place, error) {
	for _, name := range names {
		p, err := t.resolve(name)
		switch {
		case unlessMissing(err) != nil:
			return "", place{}, err
		case err == nil && p.info.Mode().IsRegular():
			return name, p, nil
		}
	}
	return "", place{}, fs.ErrNotExist
}

// originalOf returns the name of the file that a twin stands beside. It returns other names as they are.
func (t *tree) originalOf(name string) string {
	for _, c := range codings {
		if original, isTwin := strings.CutSuffix(name, c.extension); isTwin {
			if _, _, err := t.firstFile([]string{original}); err == nil {
				return original
			}
		}
	}
	return name
}
