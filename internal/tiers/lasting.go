package tiers

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"path"
	"strings"
	"time"
)

// A Lasting sandbox serves many commands, which may overlap, and moves files
// anywhere that its users can. Create it with Spec.Lasting.
type Lasting interface {
	Sandbox
	// Exec is Start for a command whose processes are measured and ended apart from
	// all others. A user or a folder that it cannot have gives a *Refusal.
	Exec(context.Context, Exec) (Tree, error)
	// Get writes a file or folder as a tar archive. A file is one entry named ".",
	// and a folder is an entry "./" followed by its files, folders and symbolic links.
	// The archive is the job's making and must not be trusted.
	Get(ctx context.Context, from Place, archive io.Writer) error
	// Put unpacks such an archive, if that adds at most room bytes. It makes missing
	// parents, and writes through a file that is there already. Beneath a folder, it replaces one that is read-only.
	Put(ctx context.Context, to Place, archive io.Reader, room int64) error
	// Disk measures the scratch space now, however long that takes. The figure in
	// Usage can be a moment old.
	Disk() (int64, error)
	// Dial connects to a port of the sandbox's own loopback.
	Dial(ctx context.Context, port uint16) (net.Conn, error)
}

// EachEntry visits the entries of an archive for Lasting.Put, with their names cleaned.
// One that is malformed, or has an entry of another kind or outside it, gives fs.ErrInvalid.
func EachEntry(archive io.Reader, visit func(*tar.Header, io.Reader) error) error {
	for in := tar.NewReader(archive); ; {
		header, err := in.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && !errors.Is(err, tar.ErrInsecurePath):
			return fmt.Errorf("read the archive: %w: %w", err, fs.ErrInvalid)
		case header.Typeflag == tar.TypeXGlobalHeader:
			continue
		case !fs.ValidPath(strings.ToValidUTF8(path.Clean(header.Name), "?")):
			return fmt.Errorf("the archive has %q, which lies outside it: %w", header.Name, fs.ErrInvalid)
		case header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeDir && header.Typeflag != tar.TypeSymlink:
			return fmt.Errorf("the archive has %q, which is no file, folder or symbolic link: %w", header.Name, fs.ErrInvalid)
		}
		header.Name = path.Clean(header.Name)
		if err := visit(header, in); err != nil {
			return err
		}
	}
}

// A Warmer is a Lasting sandbox that may have to start something again before its next command.
type Warmer interface {
	// Warm does that now, so that it is not in the command's time.
	Warm(context.Context) error
}

// Exec is a command with a place, a user and perhaps a terminal of its own. If
// reading its Stdin fails, it sees no end of that.
type Exec struct {
	Command
	// Dir is where it starts. A relative one starts at the sandbox's working folder.
	Dir string
	// User is USER or USER:GROUP, by name or number. Empty is the sandbox's own.
	User string
	// UsersHome gives another user's command that user's HOME, in place of Env's.
	UsersHome bool
	// Terminal, if set, gives it one for all three streams. Its output goes to Stdout.
	Terminal *Window
}

// Window is the size of a terminal.
type Window struct{ Rows, Columns uint16 }

// Place is a path in a sandbox, and who goes there. What that user may not do
// gives an error that wraps the system's own.
type Place struct {
	// Path is absolute, or starts at the working folder. Links on the way are followed.
	Path string
	User string // as in Exec
	// Name, if set, is where in Path an archive goes if Path is a folder, as with cp.
	Name string
}

// A Tree is a command and all that it starts. Those that outlive the command run
// on, and what they write is dropped.
type Tree interface {
	Process
	// Measure looks at its processes now.
	Measure() (TreeUsage, error)
	// Resize does nothing to a command without a terminal.
	Resize(Window)
	// End kills its processes and returns when they are gone. Call it for each tree,
	// also one that is empty. It may be called again.
	End() error
}

// TreeUsage is what the processes of a Tree use.
type TreeUsage struct {
	CPU    time.Duration // never falls
	Memory int64         // the sum of their resident sizes, in bytes
	Tasks  int64         // processes and threads; zero once all have ended
}
