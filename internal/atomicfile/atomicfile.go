// Package atomicfile replaces files so that a reader never sees half of one.
package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
)

// Write renames a new file of mode 0600 onto path. It does not wait for the disk.
func Write(path string, content []byte) error {
	return write(path, content, func(*os.File) error { return nil })
}

// WriteDurably is Write that returns once the file would outlast a loss of power.
func WriteDurably(path string, content []byte) error {
	if err := write(path, content, (*os.File).Sync); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func write(path string, content []byte, flush func(*os.File) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".next-*")
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, flush(file), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}
