package embedded

import (
	"context"
	"errors"

	"sbx/cmd/internal/datadir"
	"sbx/cmd/internal/httpd"
	"sbx/cmd/internal/inbox"
	"sbx/cmd/internal/store"
	"sbx/internal/scheduler"
)

// host runs the broker, the scheduler and the API until ctx ends. The caller
// holds the lock.
func (m *Member) host(ctx context.Context, serving func()) (err error) {
	// A command that ends just as it takes over must still leave a whole store.
	st, err := store.Open(context.WithoutCancel(ctx), m.dir, store.Options{Sync: m.sync, Dialer: &m.dialer, Log: m.log})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, st.Close()) }()

	listener, err := m.dir.Listen(datadir.HostAPI)
	if err != nil {
		return err
	}
	s, err := scheduler.New(scheduler.Config{Inbox: inbox.Inbox(m.dir.Path).Take, Queue: st.Queue, Log: m.log, Room: store.NewReserve(m.dir.Path, m.log).Room})
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	defer httpd.Serve(ctx, listener, s.PrivateHandler(), nil, m.log)()

	m.log.Debug("hosting the broker and scheduler", "data_dir", m.dir.Path)
	m.hosted.Store(true)
	serving()
	return s.Run(ctx)
}
