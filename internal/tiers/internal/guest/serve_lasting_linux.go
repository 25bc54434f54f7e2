package guest

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/libp2p/go-yamux/v5"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/layer"
)

// A heldTree is known by its id until it is ended.
type heldTree struct {
	tiers.Tree
	release func()
}

// launch starts a command, and returns the id of its tree if it has one.
func (s *server) launch(inside Inside, cmd tiers.Command, r request) (_ tiers.Process, id int, err error) {
	if !r.Apart {
		process, err := inside.Start(context.Background(), cmd)
		return process, 0, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience/2)
	defer cancel()
	held := &heldTree{}
	held.Tree, err = inside.Exec(ctx, tiers.Exec{Command: cmd, Dir: string(r.Path), User: string(r.User), UsersHome: r.UsersHome, Terminal: r.Window})
	if err == nil {
		id, held.release = s.hold(held)
	}
	return held.Tree, id, err
}

func serveTree(stream *yamux.Stream, held any, r request) (err error) {
	var answer reply
	switch tree, known := held.(*heldTree); {
	case !known: // it has been ended
	case r.Op == opMeasure:
		answer.Measure, err = tree.Measure()
	case r.Op == opResize && r.Window == nil:
		err = fs.ErrInvalid
	case r.Op == opResize:
		tree.Resize(*r.Window)
	default:
		err = tree.End()
		tree.release()
	}
	answer.Fault = faultOf(err)
	return send(stream, answer)
}

func serveLasting(stream *yamux.Stream, inside Inside, r request) error {
	ctx, place := context.Background(), tiers.Place{Path: string(r.Path), User: string(r.User), Name: string(r.Name)}
	switch r.Op {
	case opGet:
		return sendData(stream, func(w io.Writer) error { return inside.Get(ctx, place, w) })
	case opPut:
		return send(stream, reply{Fault: faultOf(inside.Put(ctx, place, stream, r.Room))})
	case opDisk:
		files, ok := inside.(filer)
		if !ok {
			return errors.ErrUnsupported
		}
		used, err := files.Disk()
		return send(stream, reply{Usage: tiers.Usage{Disk: used}, Fault: faultOf(err)})
	}
	conn, err := inside.Dial(ctx, r.Address.Port())
	if err != nil {
		return err
	}
	return carry(stream, conn)
}

// sendData answers with what write writes, in pieces that each follow a reply.
func sendData(stream io.Writer, write func(io.Writer) error) error {
	out := bufio.NewWriterSize(pieces{stream}, 128<<10)
	err := write(out)
	flushed := out.Flush() // also what came before an error, which may be all that the reader wants
	return send(stream, reply{Fault: faultOf(cmp.Or(err, flushed))})
}

type pieces struct{ stream io.Writer }

func (p pieces) Write(data []byte) (int, error) {
	if err := send(p.stream, reply{Follows: int64(len(data))}); err != nil {
		return 0, err
	}
	return p.stream.Write(data)
}

func serveSave(stream *yamux.Stream, inside Inside, r request) error {
	saver, ok := inside.(tiers.Saver)
	leaver, leaves := inside.(layer.Leaver)
	if !ok || r.Op == opLeave && !leaves {
		return tiers.NoCheckpoints()
	}
	return sendData(stream, func(w io.Writer) error {
		if r.Op == opLeave {
			return leaver.Leave(context.Background(), convert[string](r.Args), w)
		}
		return saver.Save(context.Background(), w)
	})
}
