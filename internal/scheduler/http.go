package scheduler

import (
	"net/http"

	"sbx/internal/dashboard"
)

type route struct {
	pattern string
	handle  func(*response, *http.Request) error
	// private routes are the operator's, and no token opens them.
	private bool
}

func (s *Scheduler) routes() []route {
	return []route{
		{pattern: "GET /v1/batches", handle: s.listBatches},
		{pattern: "PUT /v1/batches/{batch}", handle: s.submit},
		{pattern: "GET /v1/batches/{batch}", handle: s.getBatch},
		{pattern: "DELETE /v1/batches/{batch}", handle: s.remove},
		{pattern: "POST /v1/batches/{batch}/cancel", handle: s.cancel},
		{pattern: "POST /v1/batches/{batch}/retry", handle: s.retry},
		{pattern: "GET /v1/batches/{batch}/results", handle: s.results},
		{pattern: "GET /v1/batches/{batch}/report", handle: s.report},
		{pattern: "GET /v1/batches/{batch}/samples", handle: s.samples},
		{pattern: "GET /v1/batches/{batch}/jobs", handle: s.listJobs},
		{pattern: "GET /v1/jobs/{job}", handle: s.getJob},
		{pattern: "GET /v1/jobs/{job}/logs", handle: s.logs},
		{pattern: "GET /v1/jobs/{job}/artifacts/{n}", handle: s.artifact},
		{pattern: "GET /v1/sandboxes", handle: s.listSandboxes},
		{pattern: "PUT /v1/sandboxes/{sandbox}", handle: s.createSandbox},
		{pattern: "GET /v1/sandboxes/{sandbox}", handle: s.getSandbox},
		{pattern: "DELETE /v1/sandboxes/{sandbox}", handle: s.destroySandbox},
		{pattern: "POST /v1/sandboxes/{sandbox}/exec", handle: s.relay},
		{pattern: "POST /v1/sandboxes/{sandbox}/execs/{exec}/window", handle: s.relay},
		{pattern: "GET /v1/sandboxes/{sandbox}/file", handle: s.relay},
		{pattern: "PUT /v1/sandboxes/{sandbox}/file", handle: s.relay},
		{pattern: "GET /v1/sandboxes/{sandbox}/archive", handle: s.relay},
		{pattern: "PUT /v1/sandboxes/{sandbox}/archive", handle: s.relay},
		{pattern: "POST /v1/sandboxes/{sandbox}/ports/{port}", handle: s.relay},
		{pattern: "POST /v1/sandboxes/{sandbox}/restore", handle: s.restoreSandbox},
		{pattern: "GET /v1/checkpoints", handle: s.listCheckpoints},
		{pattern: "PUT /v1/checkpoints/{checkpoint}", handle: s.saveCheckpoint},
		{pattern: "GET /v1/checkpoints/{checkpoint}", handle: s.getCheckpoint},
		{pattern: "DELETE /v1/checkpoints/{checkpoint}", handle: s.removeCheckpoint},
		{pattern: "GET /v1/uploads/{sha256}", handle: s.getUpload},
		{pattern: "PUT /v1/uploads/{sha256}", handle: s.putUpload},
		{pattern: "GET /v1/toolboxes/{toolbox}/calls", handle: s.toolCalls},
		{pattern: "PUT /v1/calls/{call}", handle: s.answerTool},
		{pattern: "GET /v1/audit", handle: s.readAudit},
		{pattern: "DELETE /v1/audit", handle: s.clearAudit, private: true},
		{pattern: "GET /v1/workers", handle: s.listWorkers},
		{pattern: "GET /metrics", handle: s.metrics},
		{pattern: "GET /v1/tokens", handle: s.listTokens, private: true},
		{pattern: "POST /v1/tokens", handle: s.issueToken, private: true},
		{pattern: "DELETE /v1/tokens/{name}", handle: s.revokeToken, private: true},
	}
}

// PrivateHandler returns the HTTP API for the operator. It checks no
// credentials, so serve it only on a socket that is private to the store's owner.
func (s *Scheduler) PrivateHandler() http.Handler {
	return s.handler(func(r *http.Request, _ route) (*http.Request, error) { return r, nil })
}

// PublicHandler returns the HTTP API for holders of a user token, and the files of
// the dashboard, which asks for one.
func (s *Scheduler) PublicHandler() http.Handler { return dashboard.Before(s.handler(s.authorize)) }

func (s *Scheduler) handler(admit func(*http.Request, route) (*http.Request, error)) http.Handler {
	unknown := route{pattern: "/", handle: func(_ *response, r *http.Request) error {
		return fail(http.StatusNotFound, "the server may be older than this client", "no route for %s %s", r.Method, r.URL.Path)
	}}
	mux := http.NewServeMux()
	for _, route := range append(s.routes(), unknown) {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			reply := &response{ResponseWriter: w}
			admitted, err := admit(r, route)
			if err == nil {
				err = route.handle(reply, admitted)
			}
			if err != nil {
				reply.fail(r, err)
			}
		})
	}
	return mux
}
