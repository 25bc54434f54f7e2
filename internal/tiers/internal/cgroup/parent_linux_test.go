package cgroup

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
)

func TestLocate(t *testing.T) {
	v2 := func(root, at string) *mountinfo.Info {
		return &mountinfo.Info{FSType: "cgroup2", Root: root, Mountpoint: at, VFSOptions: "rw,nsdelegate"}
	}
	v1 := func(root string, hierarchies ...string) (mounts []*mountinfo.Info) {
		for _, name := range hierarchies {
			mounts = append(mounts, &mountinfo.Info{FSType: "cgroup", Root: root, Mountpoint: "/cg/" + name, VFSOptions: "rw," + name})
		}
		return mounts
	}
	unified := func(root string) []*mountinfo.Info { return []*mountinfo.Info{v2(root, "/cg")} }
	all := func(dir string) dirs { return dirs{memory: dir, pids: dir, cpu: dir, cpuacct: dir} }
	const legacy = "5:cpuset:/other\n4:memory:/a/m\n3:pids:/a\n2:cpu,cpuacct:/a\n1:name=systemd:/other\n"
	split := dirs{memory: "/cg/memory/a/m", pids: "/cg/pids/a", cpu: "/cg/cpu,cpuacct/a", cpuacct: "/cg/cpu,cpuacct/a"}

	for name, test := range map[string]struct {
		membership string
		mounts     []*mountinfo.Info
		want       dirs // nil for an error
		v2         bool
	}{
		"v2":                         {"0::/user.slice/a:b.scope\n", unified("/"), all("/cg/user.slice/a:b.scope"), true},
		"v2 root or namespace":       {"0::/\n", unified("/"), all("/cg"), true},
		"v2 beside a v1 net_cls":     {"1:net_cls:/\n0::/a\n", append(unified("/"), v1("/", "net_cls")...), all("/cg/a"), true},
		"v2 subtree in a container":  {"0::/docker/1/a\n", unified("/docker/1"), all("/cg/a"), true},
		"v2 subtree of another":      {"0::/docker/12\n", unified("/docker/1"), nil, false},
		"v2 mounted above namespace": {"0::/\n", unified("/../.."), nil, false},
		"v2 group outside namespace": {"0::/../a\n", unified("/"), nil, false},
		"v1":                         {legacy, v1("/", "memory", "pids", "cpu,cpuacct", "cpuset"), split, false},
		"hybrid":                     {legacy + "0::/a\n", append(v1("/", "memory", "pids", "cpu,cpuacct"), v2("/", "/cg/unified")), split, false},
		"v1 subtree in a container": {
			legacy, v1("/a", "memory", "pids", "cpu,cpuacct"),
			dirs{memory: "/cg/memory/m", pids: "/cg/pids", cpu: "/cg/cpu,cpuacct", cpuacct: "/cg/cpu,cpuacct"}, false,
		},
		"v1 without cpu": {
			"3:memory:/\n2:pids:/\n1:cpuacct:/\n", v1("/", "memory", "pids", "cpuacct"),
			dirs{memory: "/cg/memory", pids: "/cg/pids", cpuacct: "/cg/cpuacct"}, false,
		},
		"v1 without pids": {legacy, v1("/", "memory", "cpu,cpuacct"), nil, false},
		"nothing mounted": {"0::/\n", nil, nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			got, isV2, err := locate(test.membership, test.mounts)
			if !maps.Equal(got, test.want) || isV2 != test.v2 || (err != nil) != (test.want == nil) {
				t.Errorf("got %v, v2 %v, %v\nwant %v, v2 %v", got, isV2, err, test.want, test.v2)
			}
		})
	}
}

func TestSweepReopensOnlyAGroupThatTheWorkerLeft(t *testing.T) {
	for name, test := range map[string]struct {
		groups []string
		want   string
	}{
		"the worker moved out":      {[]string{"sbx-a/1", "sbx-a/" + leafName}, disableAll},
		"the worker stayed":         {[]string{"sbx-a/1"}, ""},
		"another group is there":    {[]string{"sbx-a/" + leafName, "other"}, ""},
		"the parent was never made": {[]string{"other"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			own := t.TempDir()
			parent := filepath.Join(own, "sbx-a")
			must(t, os.WriteFile(filepath.Join(own, "cgroup.subtree_control"), nil, 0o644))
			for _, group := range test.groups {
				must(t, os.MkdirAll(filepath.Join(own, group), 0o755))
			}
			must(t, Sweep([]string{parent}))
			if _, err := os.Stat(parent); err == nil {
				t.Error("the parent is left")
			}
			if got, err := read(own, "cgroup.subtree_control"); err != nil || strings.TrimSpace(got) != test.want {
				t.Errorf("got %q, %v, want %q", got, err, test.want)
			}
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
