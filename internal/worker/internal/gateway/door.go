package gateway

import (
	"fmt"
	"net/http"
	"strings"

	"sbx/internal/worker/internal/egress"
	"sbx/internal/worker/internal/meter"
)

const usagePath = "/usage"

// A door is the one HTTP server that a job is told of.
type door struct {
	*Gateway
	gate *egress.Gate // nil if it is no proxy
	root string
}

// baseOf ends as the provider's own URL does, since programs take a /v1 off or look for it.
func (d *door) baseOf(u *meter.Upstream) string {
	base := d.root + "/providers/" + u.Name
	if strings.HasSuffix(u.BaseURL, "/v1") {
		base += "/v1"
	}
	return base
}

func (d *door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Some clients use the proxy for its own address too.
	if d.gate != nil && egress.IsProxyRequest(r) && r.Host != local(httpPort).String() {
		d.gate.ServeHTTP(w, r)
		return
	}
	if r.Method == http.MethodConnect && d.gate != nil {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = fmt.Fprint(conn, "HTTP/1.1 200 Connection established\r\n\r\n")
			d.server.http.Serve(r.Context(), conn, &door{Gateway: d.Gateway})
		}
		return
	}
	if r.URL.Path == d.root+usagePath {
		d.desk.ServeHTTP(w, r)
		return
	}
	if name, ok := strings.CutPrefix(r.URL.Path+"/", d.root+toolsPath+"/"); ok {
		d.bench.serve(w, r, strings.Trim(name, "/"))
		return
	}
	for _, upstream := range d.upstreams {
		if strings.HasPrefix(r.URL.Path, d.root+"/providers/"+upstream.Name+"/") {
			d.meter.Handler(upstream, d.baseOf(upstream)).ServeHTTP(w, r)
			return
		}
	}
	http.Error(w, "sbx: there is nothing at this path", http.StatusNotFound)
}
