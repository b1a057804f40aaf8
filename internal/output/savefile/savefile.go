// Package savefile writes a file whole or not at all.
package savefile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Check finds out, before long work, whether Write could save to path. It leaves nothing behind.
func Check(path string) error {
	target, existing, err := resolve(path)
	if err != nil || isStream(existing) {
		return explain(path, err)
	}
	temporary, err := createBeside(target)
	if err != nil {
		return explain(path, err)
	}
	return explain(path, errors.Join(temporary.Close(), os.Remove(temporary.Name())))
}

// Write replaces the file at path, or the one that it links to, and keeps its permissions. If it fails, the old file
// is untouched. A device or a pipe, such as /dev/stdout, is simply written to.
func Write(path string, data []byte) error {
	target, existing, err := resolve(path)
	if err != nil {
		return explain(path, err)
	}
	if isStream(existing) {
		return explain(path, os.WriteFile(path, data, 0o600))
	}
	return explain(path, replace(target, existing, data))
}

func replace(target string, existing fs.FileInfo, data []byte) error {
	temporary, err := createBeside(target)
	if err != nil {
		return err
	}
	if existing != nil {
		_ = temporary.Chmod(existing.Mode().Perm()) // some file systems have no permissions to keep
	}
	_, err = temporary.Write(data)
	err = errors.Join(err, temporary.Sync(), temporary.Close())
	if err == nil {
		err = os.Rename(temporary.Name(), target)
	}
	if err != nil {
		_ = os.Remove(temporary.Name())
	}
	return err
}

// resolve returns the file that path stands for, and its state if it exists.
func resolve(path string) (string, fs.FileInfo, error) {
	existing, err := os.Stat(path)
	switch {
	case path == "":
		return "", nil, errors.New("the name is empty")
	case errors.Is(err, fs.ErrNotExist):
		return path, nil, nil
	case err != nil:
		return "", nil, err
	case existing.IsDir():
		return "", nil, errors.New("it is a directory")
	case isStream(existing):
		return path, existing, nil
	}
	// A rename would replace a read-only file too.
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return "", nil, err
	}
	_ = file.Close()
	target, err := filepath.EvalSymlinks(path)
	return target, existing, err
}

func isStream(existing fs.FileInfo) bool { return existing != nil && !existing.Mode().IsRegular() }

func createBeside(target string) (*os.File, error) {
	directory := filepath.Dir(target)
	name := filepath.Join(directory, ".fullbore-"+rand.Text())
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the directory %s does not exist", directory)
	}
	return file, err
}

// explain names the user's path instead of the temporary file's.
func explain(path string, err error) error {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}
