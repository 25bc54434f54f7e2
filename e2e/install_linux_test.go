package e2e

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

func TestThePackageAndTheArchiveRunABatchForAUserWithAnEmptyHome(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	if w.needPrograms("dpkg-deb"); w.sh("id -u").stdout == "0\n" {
		w = newWorld(t, ordinaryUser)
	}
	dist := exec.Command("go", "run", "./deploy/dist", "-out", w.dir, "-platforms", "linux/"+runtime.GOARCH, "-sbx", sbx, "-reuse")
	if dist.Dir = ".."; exec.Command("git", "rev-parse").Run() != nil {
		t.Skip("a release is made from a git checkout")
	}
	if output, err := dist.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	w.own()
	w.expect(w.sh("sha256sum --check SHA256SUMS && dpkg-deb --extract *.deb deb && tar -xf *.tar.gz"), 0)
	unpacked, _ := filepath.Glob(w.path("sbx_*_linux_" + runtime.GOARCH))
	for program, shared := range map[string]string{"deb/usr/bin/sbx": "deb/usr/share/sbx", unpacked[0] + "/sbx": unpacked[0]} {
		w.expect(w.sh(`"$1" submit "$2"/examples/hello/batch.yaml`, program, shared), 0, "5 completed")
	}
	contains(w, "the unit", w.read("deb/usr/lib/systemd/system/sbx-worker.service"), "\nExecStart=/usr/bin/sbx worker")
	contains(w, "the completion", w.read("deb/usr/share/bash-completion/completions/sbx"), "__start_sbx")
	contains(w, "the notices", w.read("deb/usr/share/doc/sbx/copyright"), "==== github.com/nats-io/nats-server/v2", "==== The price table", "Apache License")
}
