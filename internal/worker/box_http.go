package worker

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"sbx/internal/api"
	"sbx/jobs"
)

// boxHandler serves schedulers. They pass on the requests under /v1 as users sent them.
func (w *worker) boxHandler() http.Handler {
	mux := http.NewServeMux()
	plain := func(pattern string, handle func(*http.Request, string) (any, error)) {
		mux.HandleFunc(pattern, func(out http.ResponseWriter, r *http.Request) {
			if answer, err := handle(r, r.PathValue("id")); err != nil {
				faultOf(err).Write(out)
			} else {
				_ = json.NewEncoder(out).Encode(answer) // the scheduler may have gone
			}
		})
	}
	plain("GET /boxes", w.listBoxes)
	plain("PUT /boxes/{id}", w.putBox)
	plain("GET /boxes/{id}", w.getBox)
	plain("DELETE /boxes/{id}", w.deleteBox)
	plain("POST /boxes/{id}/restore", w.restoreBox)
	for pattern, handle := range map[string]func(*call) error{
		"GET /boxes/{id}/checkpoint":                  (*call).save,
		"POST /v1/sandboxes/{id}/exec":                (*call).exec,
		"POST /v1/sandboxes/{id}/execs/{exec}/window": (*call).resize,
		"GET /v1/sandboxes/{id}/file":                 (*call).getFile,
		"PUT /v1/sandboxes/{id}/file":                 (*call).putFile,
		"GET /v1/sandboxes/{id}/archive":              (*call).getArchive,
		"PUT /v1/sandboxes/{id}/archive":              (*call).putArchive,
		"POST /v1/sandboxes/{id}/ports/{port}":        (*call).forward,
	} {
		mux.HandleFunc(pattern, func(out http.ResponseWriter, r *http.Request) { w.serveCall(out, r, handle) })
	}
	return mux
}

func (w *worker) listBoxes(*http.Request, string) (any, error) {
	list := []*jobs.Sandbox{}
	for _, b := range w.boxes.all() {
		if view := b.view(); view.Status != "" {
			list = append(list, view)
		}
	}
	return list, nil
}

// strictDecoder refuses unknown keys: one could be a restriction that a later version added.
func strictDecoder(r io.Reader) *json.Decoder {
	decoder := json.NewDecoder(r)
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	return decoder
}

func (w *worker) putBox(r *http.Request, id string) (any, error) {
	var spec api.Placement
	if err := strictDecoder(r.Body).Decode(&spec); err != nil {
		return nil, err
	}
	b, err := w.createBox(r.Context(), id, r.Header.Get(api.HeaderUser), spec)
	if err != nil {
		return nil, err
	}
	return b.view(), nil
}

func (w *worker) getBox(_ *http.Request, id string) (any, error) {
	b, err := w.boxes.find(id)
	if err != nil {
		return nil, err
	}
	return b.view(), nil
}

func (w *worker) deleteBox(r *http.Request, id string) (any, error) {
	b, err := w.boxes.find(id)
	if err != nil {
		return nil, err
	}
	b.changing.Lock()
	defer b.changing.Unlock()
	b.finish(jobs.SandboxDestroyed, "", r.Header.Get(api.HeaderUser))
	w.boxes.forget(b)
	return b.view(), nil
}

func (w *worker) restoreBox(r *http.Request, id string) (any, error) {
	var from api.Start
	b, err := w.boxes.find(id)
	if err = errors.Join(err, json.NewDecoder(r.Body).Decode(&from)); err != nil {
		return nil, err
	}
	b.changing.Lock()
	defer b.changing.Unlock()
	if view := b.view(); !view.Status.Live() {
		return nil, api.Ended(view)
	}
	if !b.rewind(r.Context(), from) {
		if err := b.start(r.Context(), &from); err != nil {
			return nil, err
		}
	}
	b.base.trail.Note(jobs.Event{Category: jobs.AboutCheckpoint, Action: "restored", Target: from.Name, User: r.Header.Get(api.HeaderUser), Allowed: true})
	return b.view(), nil
}

// serveBoxes serves schedulers until stop is called, which ends every sandbox.
func (w *worker) serveBoxes(ctx context.Context) (stop func(), _ error) {
	listener, err := w.Queue.ListenForLinks(w.name)
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: w.boxHandler(), Protocols: new(http.Protocols), HTTP2: api.Multiplexing(), ReadHeaderTimeout: api.LinkPatience}
	server.HTTP2.SendPingTimeout, server.HTTP2.PingTimeout, server.HTTP2.MaxConcurrentStreams = api.LinkPing, api.LinkPatience, 1000
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			w.Log.ErrorContext(ctx, "cannot serve persistent sandboxes", "error", err)
		}
	}()
	return func() {
		cutOff := time.AfterFunc(stopGrace, func() { _ = server.Close() }) // which ends a creation that is under way
		defer cutOff.Stop()
		w.boxes.close()
		_ = server.Close()
	}, nil
}
