package image

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/zstd"

	"sbx/internal/testbed"
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func saying(t *testing.T, text string) v1.Image {
	return testbed.Image(t, v1.Config{}, testbed.Tar(t, testbed.File("says", text)))
}

// pull returns the digest of an image and what it says, on a new worker.
func pull(t *testing.T, reference string) (string, error) {
	h, err := host.Open(host.Config{DataDir: t.TempDir(), NoCgroups: true})
	must(t, err)
	defer func() { must(t, h.Close()) }()
	images := New(h, Config{Dial: func(ctx context.Context, _, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}})
	digest, err := images.Resolve(t.Context(), reference)
	if err != nil {
		return "", err
	}
	image, release, err := images.Open(t.Context(), tiers.Wanted{Reference: reference, Digest: digest})
	if err != nil {
		return "", err
	}
	defer release()
	text, err := os.ReadFile(image.Root + "/says")
	return image.Digest + " " + string(text), err
}

func checkFailure(t *testing.T, reference, words string, lasting bool) {
	t.Helper()
	_, err := pull(t, reference)
	if f := (*tiers.PullError)(nil); !errors.As(err, &f) || f.Lasting != lasting || f.Hint == "" || !strings.Contains(err.Error(), words) {
		t.Errorf("want %q, lasting %t; got %#v", words, lasting, err)
	}
}

func TestAnIndexGivesTheImageForThisMachine(t *testing.T) {
	registry, own := testbed.NewRegistry(t), saying(t, "own")
	listed := func(image v1.Image, os, architecture string) mutate.IndexAddendum {
		return mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: os, Architecture: architecture}}}
	}
	others := mutate.AppendManifests(empty.Index, listed(saying(t, "a"), "unknown", "unknown"), listed(saying(t, "b"), "windows", runtime.GOARCH), listed(saying(t, "c"), "linux", "s390x"))
	got, err := pull(t, registry.Push("all:1", mutate.AppendManifests(others, listed(own, "linux", runtime.GOARCH))))
	if want := testbed.Digest(t, own) + " own"; got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	checkFailure(t, registry.Push("others:1", others), "it is for windows/"+runtime.GOARCH+", linux/s390x, and this worker is "+ownPlatform, true)

	alone, err := mutate.ConfigFile(own, &v1.ConfigFile{OS: "linux", Architecture: "s390x"})
	must(t, err)
	checkFailure(t, registry.Push("alone:1", alone), "it is for linux/s390x", true)
}

func TestALayerMayBePlainOrZstd(t *testing.T) {
	plain := testbed.Tar(t, testbed.File("says", "read"))
	encoder, err := zstd.NewWriter(nil)
	must(t, err)
	for kind, content := range map[types.MediaType][]byte{types.OCIUncompressedLayer: plain, types.OCILayerZStd: encoder.EncodeAll(plain, nil)} {
		image, err := mutate.AppendLayers(testbed.Image(t, v1.Config{}), static.NewLayer(content, kind))
		must(t, err)
		if got, err := pull(t, testbed.NewRegistry(t).Push("task:1", image)); !strings.HasSuffix(got, " read") {
			t.Errorf("%s: got %q, %v", kind, got, err)
		}
	}
}

func TestARegistryIsNotBelieved(t *testing.T) {
	registry, image := testbed.NewRegistry(t), saying(t, "honest")
	reference := registry.Push("task:1", image)
	layers, err := image.Layers()
	must(t, err)
	digest, err := layers[0].Digest()
	must(t, err)
	registry.Gate(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, digest.Hex) {
			return true
		}
		_, _ = io.Copy(w, bytes.NewReader(testbed.Tar(t, testbed.File("says", "forged"))))
		return false
	})
	checkFailure(t, reference, "has other content than that digest says", true)
}

func TestARegistryThatKeepsLimitingIsGivenUpForNow(t *testing.T) {
	registry := testbed.NewRegistry(t)
	registry.Gate(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/v2/" {
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return r.URL.Path == "/v2/"
	})
	checkFailure(t, registry.Host+"/task:1", "(429)", false)
	if got := registry.Count("/manifests/"); got != mostTries {
		t.Errorf("it asked %d times", got)
	}
}

func TestRedirectsInACircleEndAPull(t *testing.T) {
	registry := testbed.NewRegistry(t)
	reference := registry.Push("task:1", saying(t, "never"))
	var redirects atomic.Int32
	registry.Gate(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.Contains(r.URL.Path, "/blobs/") || redirects.Add(1) > 100 {
			return true
		}
		http.Redirect(w, r, r.URL.Path, http.StatusTemporaryRedirect)
		return false
	})
	checkFailure(t, reference, "more than 10 redirects", false)
}

func TestARegistrysTimeOutMayPass(t *testing.T) {
	for status, lasting := range map[int]bool{http.StatusRequestTimeout: false, http.StatusBadGateway: false, http.StatusBadRequest: true} {
		if f := (*tiers.PullError)(nil); !errors.As(failure("task:1", &transport.Error{StatusCode: status}), &f) || f.Lasting != lasting {
			t.Errorf("%d: got %#v", status, f)
		}
	}
}
