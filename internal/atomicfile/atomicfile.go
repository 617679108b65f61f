// Package atomicfile replaces files so that a reader never sees half of one.
package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
)

// Write renames a new file of mode 0600 onto path. It does not wait for the disk.
func Write(path string, content []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".next-*")
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}
