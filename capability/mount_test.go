package capability

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sbx/internal/input"
)

func TestFaultyMountsAreErrors(t *testing.T) {
	for text, want := range map[string]string{
		`mounts: [{host: ~/data, path: /a}]`:                         "~ is not expanded",
		`mounts: [{host: " ", path: /a}]`:                            "host must not be blank",
		`mounts: [{host: /a, path: a}]`:                              "mounts.0.path: must be a clean absolute path",
		`mounts: [{host: /a, path: /a}, {host: /b, path: /a/}]`:      "mounts.1.path: \"/a\" overlaps",
		`mounts: [{host: /a, path: /a}, {host: /b, path: /a/b}]`:     "overlaps",
		`mounts: [{host: /a, path: /a/b}, {host: /b, path: /a}]`:     "overlaps",
		`mode: none, mounts: [{host: /a, path: /a, writable: true}]`: "nothing is writable",
	} {
		_, err := Parse("cap.yaml", []byte("filesystem_config: {"+text+"}"))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "line 1") || input.HintOf(err) == "" {
			t.Errorf("%s: got %v, want %q with a place and a hint", text, err, want)
		}
	}
}

func TestAClientMustSendACleanAbsoluteHost(t *testing.T) {
	c := Default()
	for _, host := range []string{"/a", "/a/b c", "a", "./a", "~/a", "/a/../b", "/a/", "//a", "/a/.", "/a\x00", "/\xff", ""} {
		c.Filesystem.Mounts = []Mount{{Host: host, Path: "/in"}, {Host: "/b", Path: "/input"}}
		if err, valid := c.Validate(), slices.Contains([]string{"/a", "/a/b c"}, host); (err == nil) != valid {
			t.Errorf("%q: got %v", host, err)
		}
	}
}

func TestMountsAreBounded(t *testing.T) {
	c := Default()
	for i := range mostMounts + 1 {
		c.Filesystem.Mounts = append(c.Filesystem.Mounts, Mount{Host: "/a", Path: fmt.Sprint("/m", i)})
		if err := c.Validate(); (err == nil) != (i < mostMounts) {
			t.Errorf("%d mounts: got %v", i+1, err)
		}
	}
}
