package guest

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/libp2p/go-yamux/v5"
)

// entriesAtOnce keeps a reply within its largest size.
const entriesAtOnce = 512

func serveFiles(stream *yamux.Stream, inside filer, r request) error {
	name := string(r.Name)
	if r.Op == opWrite {
		return send(stream, reply{Fault: faultOf(inside.WriteFile(context.Background(), name, r.Mode, stream))})
	}
	files, err := inside.Files()
	if err != nil {
		return err
	}
	var info fs.FileInfo
	switch r.Op {
	case opStat:
		info, err = fs.Stat(files, name)
	case opLstat:
		info, err = fs.Lstat(files, name)
	case opLink:
		target, err := fs.ReadLink(files, name)
		return send(stream, reply{Data: []byte(target), Fault: faultOf(err)})
	case opList:
		return list(stream, files, name)
	case opRead:
		return read(stream, files, name)
	default:
		err = fmt.Errorf("the agent cannot %s", r.Op)
	}
	if err != nil {
		return err
	}
	return send(stream, reply{Entries: []entry{entryOf(info)}})
}

func list(stream io.Writer, files fs.FS, name string) error {
	all, err := fs.ReadDir(files, name)
	if err != nil {
		return err
	}
	for some := range slices.Chunk(all, entriesAtOnce) {
		var r reply
		for _, one := range some {
			info, err := one.Info()
			if err != nil {
				return err
			}
			r.Entries = append(r.Entries, entryOf(info))
		}
		if err := send(stream, r); err != nil {
			return err
		}
	}
	return send(stream, reply{})
}

func read(stream *yamux.Stream, files fs.FS, name string) error {
	info, err := fs.Stat(files, name)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() { // which has no content to send, and might block
		return send(stream, reply{Entries: []entry{entryOf(info)}})
	}
	file, err := files.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err = send(stream, reply{Entries: []entry{entryOf(info)}}); err == nil {
		_, err = io.Copy(stream, file)
	}
	if err != nil {
		_ = stream.Reset() // so that it does not pass for the end of the file
	}
	return nil
}
