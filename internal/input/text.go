package input

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// sniffBytes is how much of a file is looked at to tell its form.
	sniffBytes = 64 << 10

	// A gzip file may unpack to any size up to freeGzipBytes, and beyond that
	// to maxGzipRatio times its own size. Real data sets stay below 50.
	freeGzipBytes = maxBytes
	maxGzipRatio  = 500
)

// Open opens a file, or a pipe, that a user named. Errors call it what, such as
// "data set".
func Open(what, path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, &Error{Prefix: "path is not a file", File: path, Hint: "name the " + what + " itself, not its folder"}
	}
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		hint := "check the path; one inside a batch file starts at that file's folder"
		if os.PathSeparator == '/' && strings.Contains(path, `\`) {
			hint = "separate folders with /, which works on Windows too"
		}
		return nil, &Error{Prefix: what + " not found", File: path, Hint: hint}
	}
	if err != nil {
		return nil, &Error{Prefix: "cannot read " + what, File: path, Err: errors.Unwrap(err), Hint: "check the path and the file's permissions"}
	}
	return f, nil
}

// decode returns the text in r as UTF-8 with "\n" line ends and no byte-order
// mark. It unpacks gzip, and reads UTF-16 that has such a mark. It guesses no
// encoding, because a wrong guess would silently change the text. Every error of
// the reader but io.EOF is an *Error that names the file.
func decode(name string, r io.Reader) *bufio.Reader {
	packed := &countingReader{r: r}
	in := bufio.NewReaderSize(packed, sniffBytes)
	if hasPrefix(in, "\x1f\x8b") {
		in = bufio.NewReaderSize(&gzipReader{name: name, packed: packed, in: in}, sniffBytes)
	}
	in = bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), sniffBytes)
	for hasPrefix(in, byteOrderMark) {
		_, _ = in.Discard(len(byteOrderMark)) // cannot fail after a Peek
	}
	head, _ := in.Peek(sniffBytes)
	clean := &cleaner{name: name, line: 1, bareCR: crEndsLines(head), fenced: bytes.HasPrefix(head, []byte("```"))}
	return bufio.NewReaderSize(&placedReader{name: name, r: transform.NewReader(in, clean)}, sniffBytes)
}

const byteOrderMark = "\ufeff"

func hasPrefix(in *bufio.Reader, prefix string) bool {
	head, _ := in.Peek(len(prefix))
	return string(head) == prefix
}

// crEndsLines reports whether the first line ends in a lone carriage return, as
// in old Mac files. In any other file such a character is data.
func crEndsLines(head []byte) bool {
	i := bytes.IndexAny(head, "\r\n")
	return i >= 0 && head[i] == '\r' && !bytes.HasPrefix(bytes.TrimLeft(head[i:], "\r"), []byte("\n"))
}

type countingReader struct {
	r io.Reader
	n int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	c.n += int64(n)
	return n, err
}

// gzipReader unpacks within the bound on growth. Its errors are sticky, because
// bufio.Reader.Peek consumes an error.
type gzipReader struct {
	name     string
	packed   *countingReader
	in       io.Reader
	gz       *gzip.Reader
	unpacked int64
	err      error
}

func (g *gzipReader) Read(p []byte) (n int, err error) {
	if g.err != nil {
		return 0, g.err
	}
	if g.gz == nil {
		g.gz, err = gzip.NewReader(g.in)
	}
	if err == nil {
		n, err = g.gz.Read(p)
	}
	g.unpacked += int64(n)
	switch {
	case g.unpacked > max(freeGzipBytes, maxGzipRatio*g.packed.n):
		g.err = &Error{File: g.name, Msg: fmt.Sprintf("unpacks to more than %d times its size", maxGzipRatio), Hint: "if that is intended, unpack it first with gunzip"}
	case err == nil, errors.Is(err, io.EOF):
		g.err = err
	default:
		g.err = &Error{File: g.name, Msg: "damaged gzip data", Err: err, Hint: "download or compress the file again"}
	}
	return n, g.err
}

// placedReader gives the errors of the file system a file name and a hint.
type placedReader struct {
	name string
	r    io.Reader
}

func (p *placedReader) Read(b []byte) (int, error) {
	n, err := p.r.Read(b)
	if err != nil && !errors.Is(err, io.EOF) && HintOf(err) == "" {
		err = &Error{File: p.name, Err: err, Hint: "check that the file can be read"}
	}
	return n, err
}

// cleaner is a transformer that normalises line ends and refuses what is not
// UTF-8 text.
type cleaner struct {
	transform.NopResetter
	name   string
	line   int
	bareCR bool // a lone carriage return ends a line
	fenced bool // the text was pasted with its Markdown fence
}

func (c *cleaner) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	if c.fenced {
		return 0, 0, &Error{File: c.name, Line: 1, Msg: "the file starts with a Markdown code fence", Hint: "remove the lines of ``` at its start and its end"}
	}
	for nSrc < len(src) {
		if len(dst)-nDst < utf8.UTFMax {
			return nDst, nSrc, transform.ErrShortDst
		}
		b := src[nSrc]
		if b == '\n' {
			c.line++
		}
		if b >= ' ' && b < utf8.RuneSelf || b == '\n' {
			dst[nDst] = b
			nDst, nSrc = nDst+1, nSrc+1
			continue
		}
		rest := src[nSrc:]
		if !atEOF && len(rest) < utf8.UTFMax {
			return nDst, nSrc, transform.ErrShortSrc
		}
		r, size := utf8.DecodeRune(rest)
		nSrc += size
		switch {
		case r == 0:
			return nDst, nSrc, &Error{File: c.name, Line: c.line, Msg: "the file has a NUL byte, so it is binary, UTF-32, or UTF-16 with no byte-order mark", Hint: "export it as UTF-8 text; from a spreadsheet, choose \"CSV UTF-8\""}
		case r == utf8.RuneError && size == 1:
			return nDst, nSrc, &Error{File: c.name, Line: c.line, Msg: fmt.Sprintf("byte 0x%02X is not UTF-8 text", b), Hint: "save the file as UTF-8; from a spreadsheet, choose \"CSV UTF-8\""}
		case bytes.HasPrefix(rest, []byte("\r\n")), bytes.HasPrefix(rest, []byte("\r\r\n")):
			// Python's csv module writes the second form on Windows.
		case r == '\x1a' && len(rest) == 1:
			// The end-of-file mark that DOS tools append.
		case r == '\r' && c.bareCR:
			dst[nDst] = '\n'
			nDst++
			c.line++
		default:
			nDst += copy(dst[nDst:], rest[:size])
		}
	}
	return nDst, nSrc, nil
}
