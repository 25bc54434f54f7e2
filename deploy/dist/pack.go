package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

const nfpm = "github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.45.2"

// archive packs the folder under its own name, with no trace of who built it.
func (r release) archive() (string, error) {
	var packed bytes.Buffer
	zipped, squeezed := zip.NewWriter(&packed), gzip.NewWriter(&packed)
	tarred := tar.NewWriter(squeezed)
	err := fs.WalkDir(os.DirFS(r.work), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, unread := os.ReadFile(filepath.Join(r.work, name))
		info, err := entry.Info()
		if err := errors.Join(err, unread); err != nil {
			return err
		}
		header := &tar.Header{Name: path.Join(r.name(), name), Mode: 0o644, Size: info.Size(), ModTime: info.ModTime()}
		if name == "sbx" {
			header.Mode = 0o755
		}
		if r.system != "windows" {
			if err = tarred.WriteHeader(header); err == nil {
				_, err = tarred.Write(content)
			}
			return err
		}
		file, err := zipped.CreateHeader(&zip.FileHeader{Name: header.Name, Method: zip.Deflate, Modified: header.ModTime})
		if err == nil {
			_, err = file.Write(content)
		}
		return err
	})
	name := filepath.Join(r.out, r.name())
	if r.system == "windows" {
		name, err = name+".zip", errors.Join(err, zipped.Close())
	} else {
		name, err = name+".tar.gz", errors.Join(err, tarred.Close(), squeezed.Close())
	}
	return name, errors.Join(err, os.WriteFile(name, packed.Bytes(), 0o644))
}

// deb comes after archive, since it turns the files for systemd and AppArmor to the package's path.
func (r release) deb() (string, error) {
	files, err := filepath.Glob(filepath.Join(r.work, "deploy", "systemd", "*"))
	for _, name := range append(files, filepath.Join(r.work, "deploy", "apparmor", "sbx")) {
		content, unread := os.ReadFile(name)
		content = []byte(strings.ReplaceAll(string(content), "/usr/local/bin/sbx", "/usr/bin/sbx"))
		err = errors.Join(err, unread, os.WriteFile(name, content, 0o644))
	}
	if err != nil {
		return "", err
	}
	name := filepath.Join(r.out, "sbx_"+r.version+"_"+r.arch+".deb")
	env := []string{"VERSION=" + r.version, "ARCH=" + r.arch, "WORK=" + r.work}
	_, err = run(env, "go", "run", nfpm, "package", "--config", "deploy/dist/nfpm.yaml", "--packager", "deb", "--target", name)
	return name, err
}
