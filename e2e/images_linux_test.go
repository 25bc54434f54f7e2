package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"sbx/internal/testbed"
	"sbx/jobs"
)

// saying returns an image with a text in /says.
func (w *world) saying(text string) v1.Image {
	return testbed.Image(w.T, v1.Config{}, testbed.Base(w.T), testbed.Tar(w.T, testbed.File("says", text)))
}

// saved writes an image as docker save does.
func (w *world) saved(file string, image v1.Image) string {
	w.Helper()
	must(w.T, tarball.WriteToFile(w.path(file), name.MustParseReference("task:1"), image))
	w.own()
	return w.path(file)
}

func says(image string) job { return job{"shell": "cat /says", "capability": job{"image": image}} }

func stdoutOf(r jobs.Result) string { return r.Stdout }
func imageOf(r jobs.Result) string  { return r.Image }

func TestATagIsOneDigestForABatchAndEachWorkerPullsItOnce(t *testing.T) {
	w, registry := sandboxed(t), testbed.NewRegistry(t)
	first, second := w.saying("first"), w.saying("second")
	reference := registry.Push("task:latest", first)
	w.serve()
	w.join("--slots", "4", "--allow-registry", registry.Host, "--label", "n=a")
	on := func(worker string) []job {
		j := says(reference)
		j["requires"] = job{"n": worker}
		return slices.Repeat([]job{j}, 8)
	}
	id := w.detach(w.batch("tagged", append(on("a"), on("b")...)...))
	w.reach(id, 8, 0)
	registry.Push("task:latest", second)
	w.join("--slots", "4", "--allow-registry", registry.Host, "--label", "n=b")
	for _, r := range w.finished(id) {
		equal(w, "what ran", r.Stdout+" "+r.Image, "first "+testbed.Digest(t, first))
	}
	equal(w, "look-ups of the tag", registry.Count("/manifests/latest"), 1)
	equal(w, "fetches of two layers and a configuration by two workers", registry.Count("GET /v2/task/blobs/"), 6)

	r := w.submit(0, w.batch("later", on("a")[0]))[0]
	equal(w, "a later batch", r.Stdout+" "+r.Image, "second "+testbed.Digest(t, second))
	equal(w, "fetches, as a layer is shared", registry.Count("GET /v2/task/blobs/"), 8)
}

func TestImagesOnDiskTravelWithTheirBatch(t *testing.T) {
	w := sandboxed(t)
	w.needPrograms("bzip2")
	laidOut := w.saying("layout")
	folder, err := layout.Write(w.path("tasks/layout"), empty.Index)
	must(t, err)
	must(t, folder.AppendImage(laidOut))
	w.saved("tasks/saved.tar", w.saying("saved"))
	w.expect(w.sh("cd tasks && gzip -k saved.tar && bzip2 -1k saved.tar && tar -C layout -cf layout.tar ."), 0)
	file := w.batch("tasks/all", says("layout"), says("./saved.tar"), says("saved.tar.gz"), says("saved.tar.bz2"), says("oci-archive:layout.tar"))
	const want = "layout saved saved saved layout"
	equal(w, "with no server", each(w.submit(0, file), stdoutOf), want)
	equal(w, "sbx run", w.ok("run", "--image", "tasks/saved.tar", "cat", "/says"), "saved")
	equal(w, "--image", each(w.submit(0, file, "--image", "tasks/layout"), stdoutOf), "layout layout layout layout layout")

	results := w.submit(1, "--image", "tasks/layout", w.batch("writes", job{"shell": "echo > /says"},
		job{"shell": "echo > /says", "capability": job{"filesystem_config": job{"mode": "read_write"}}}))
	contains(w, "the hint for a read-only root", results[0].Hint, "read_write")
	equal(w, "a hint for nobody, if files have owners", strings.Contains(results[1].Hint, "user: root"), os.Geteuid() == 0)
	w.expect(w.sbx("submit", "--image", "tasks/layout", w.batch("absolute", job{"shell": "true", "files": job{"/workspace/f": ""}})), 2, "needs workdir")
	w.expect(w.sbx("submit", w.batch("misplaced", job{"shell": "true", "image": "tasks/layout"})), 2, "image belongs under capability")

	w.serve()
	id := w.detach(file)
	must(t, os.RemoveAll(w.path("tasks")))
	w.join()
	results = w.finished(id)
	equal(w, "on another machine", each(results, stdoutOf), want)
	equal(w, "the digest", results[0].Image, testbed.Digest(t, laidOut))

	w.write("broken.tar", "not an archive")
	for image, words := range map[string]string{"./gone.tar": "no such file", "broken.tar": "not a whole tar archive", "Not An Image": "not the name of an image"} {
		w.expect(w.sbx("submit", w.batch("bad", says(image))), 2, "bad.jsonl, line 1", words, "hint: ")
	}
}

func TestAFailedPullIsAnErrorThatRetryMends(t *testing.T) {
	w, registry := sandboxed(t), testbed.NewRegistry(t)
	private := registry.Push("private:1", w.saying("private"))
	var refusals atomic.Int64
	registry.Gate(func(rw http.ResponseWriter, r *http.Request) bool {
		switch user, password, _ := r.BasicAuth(); {
		case user+":"+password != "me:secret":
			rw.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			rw.WriteHeader(http.StatusUnauthorized)
		case strings.Contains(r.URL.Path, "/blobs/") && refusals.Add(1) <= 4:
			rw.Header().Set("Retry-After", "0")
			rw.WriteHeader(http.StatusTooManyRequests)
		default:
			return true
		}
		return false
	})
	file := w.batch("pulls", says(private), says(registry.Host+"/missing:1"), job{"shell": "true"})
	results := w.submit(3, file)
	equal(w, "statuses", each(results, statusOf), "error error completed")
	equal(w, "a score", results[0].Score, nil)
	contains(w, "the error", results[0].Message+results[0].Hint, "cannot pull the image "+private, "401", "docker login")

	w.write(w.home+"/.docker/config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, registry.Host, base64.StdEncoding.EncodeToString([]byte("me:secret"))))
	w.expect(w.sbx("retry", "pulls"), 3)
	results = w.results("pulls")
	equal(w, "after a login", fmt.Sprint(results[0].Stdout, " ", each(results, statusOf)), "private completed error completed")
	equal(w, "it was told to wait", refusals.Load() > 4, true)
	contains(w, "the error", results[1].Message, "the registry does not have it")
	w.expect(w.sbx("run", "--image", registry.Host+"/missing:1", "true"), 125, "the registry does not have it")
	w.expect(w.sbx("run", "--image", registry.Push("large:1", testbed.Image(t, v1.Config{}, testbed.Tar(t, testbed.File("f", strings.Repeat("0", 2<<20))))),
		"--image-cache", "1", "true"), 125, "--image-cache")
}

func TestASubmitterReachesNoPrivateRegistryUnlessTheOperatorAllowsIt(t *testing.T) {
	w, registry := sandboxed(t), testbed.NewRegistry(t)
	reference := registry.Push("task:1", w.saying("reached"))
	w.serve("--slots", "1")
	r := w.submit(3, w.batch("private", says(reference)))[0]
	contains(w, "the error", r.Message+r.Hint, "not public", "--allow-registry "+registry.Host)
	equal(w, "requests", registry.Count(""), 0)
}

func TestRootInstallsAPackageInItsPrivateLayer(t *testing.T) {
	onEachTier(t, ownRoots, func(w *world, tier string) {
		w.needPrograms("dpkg-deb")
		w.write("package/DEBIAN/control", "Package: greet\nVersion: 1\nArchitecture: all\nMaintainer: sbx\nDescription: greets\n")
		w.write("package/DEBIAN/postinst", "#!/bin/sh\necho configured > /etc/greet && chown 0:50 /etc/greet")
		w.write("package/usr/bin/greet", "#!/bin/sh\ncat /etc/greet")
		w.expect(w.sh("chmod -R 755 package && dpkg-deb --root-owner-group -Zgzip -b package greet.deb"), 0)
		dpkg := append(testbed.Programs(w.T, "dpkg", "dpkg-deb", "dpkg-split", "tar", "diff", "ldconfig", "start-stop-daemon"),
			testbed.Dir("var/lib/dpkg/info"), testbed.Dir("var/lib/dpkg/updates"), testbed.File("var/lib/dpkg/status", ""))
		w.saved("debian.tar", testbed.Image(w.T, v1.Config{User: "root"}, testbed.Base(w.T), testbed.Tar(w.T, dpkg...)))
		w.write("root.yaml", "{image: debian.tar, filesystem_config: {mode: read_write}, resource_limits: {timeout_seconds: 1800, max_cpu_seconds: 1800}}")
		results := w.submit(0, "--tier", tier, "--config", "root.yaml", "--slots", "1", w.batch("install",
			job{"upload": "greet.deb", "shell": "dpkg -i greet.deb >&2 && printf %s $(greet)"}, job{"shell": "greet || printf absent"}))
		equal(w, "stdout", each(results, stdoutOf), "configured absent")
		equal(w, "one image", each(results[:1], imageOf), each(results[1:], imageOf))
	})
}
