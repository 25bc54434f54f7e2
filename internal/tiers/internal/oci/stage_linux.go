package oci

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"sync"

	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/guest"
	"sbx/internal/tiers/internal/hostview"
)

// agentFolder is where a runtime has the agent's files.
const agentFolder = "/agent"

// A stage shows the agent's files to sandboxes. It copies only one that is private,
// or that an upgrade has replaced since this process started.
type stage struct {
	host  *host.Host
	agent guest.Binary

	mu     sync.Mutex
	copies map[string]string // by name
}

func (s *stage) shares() (shares []hostview.Share, _ error) {
	for name, source := range s.agent.Files {
		share := hostview.Share{Path: path.Join(agentFolder, name)}
		share.Source, _ = filepath.EvalSymlinks(source)
		running, err := os.Stat(source)
		if there, _ := os.Stat(share.Source); err == nil && (!os.SameFile(running, there) || running.Mode()&0o005 != 0o005) {
			share.Source, err = s.copyOf(name, source)
		}
		if err != nil {
			return nil, fmt.Errorf("prepare the guest agent: %w", err)
		}
		shares = append(shares, share)
	}
	return shares, nil
}

func (s *stage) copyOf(name, source string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.copies[name] != "" {
		return s.copies[name], nil
	}
	folder, err := s.host.NewFolder()
	if err != nil {
		return "", err
	}
	target := filepath.Join(folder, name)
	if err := copyProgram(source, target); err != nil {
		return "", errors.Join(err, os.RemoveAll(folder))
	}
	s.copies[name] = target
	return target, nil
}

func copyProgram(source, target string) error {
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Chmod(0o555), to.Close())
}
