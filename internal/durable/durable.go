// Package durable writes files so that a crash leaves the old content or the new.
package durable

import (
	"errors"
	"os"
	"path/filepath"
)

// WriteFile replaces a private file. The caller keeps other writers of that path
// away, so the temporary name is fixed and crashes leave at most one behind.
func WriteFile(path string, data []byte) error {
	temporary := path + ".new"
	_ = os.Remove(temporary) // usually missing; any other fault shows below
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary)
		return err
	}
	return SyncFolder(filepath.Dir(path))
}

// SyncFolder makes the names in a folder durable.
func SyncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
