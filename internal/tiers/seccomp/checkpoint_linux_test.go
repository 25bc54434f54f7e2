package seccomp

import (
	"bytes"
	"os"
	"testing"

	"sbx/internal/testbed"
	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/conformance"
	"sbx/internal/tiers/internal/hostview"
)

func TestAJobThatChangesItsFilesCannotSpoilASave(t *testing.T) {
	outside := t.TempDir()
	must(t, os.WriteFile(outside+"/f", []byte("the host's secret"), 0o644))
	s := conformance.Open(t, subject, conformance.Setting{})
	b := s.Create(t, "", nil)
	_, err := b.Start(t.Context(), b.Shell(`echo kept > kept; exec perl -e 'while (1) {
		mkdir "d"; open F, ">d/f"; print F "x" x 99999; close F; link "d/f", "g"; chmod 0, "d"; truncate "g", 1; chmod 0700, "d";
		rename "d", "e"; symlink $ARGV[0], "d"; unlink "e/f", "g"; rmdir "e"; unlink "d" }' "$1"`, outside))
	must(t, err)
	b.Want("", `until [ -s kept ]; do :; done`)
	for i := range 300 {
		var archive bytes.Buffer
		if must(t, b.Sandbox.(tiers.Saver).Save(t.Context(), &archive)); bytes.Contains(archive.Bytes(), []byte("secret")) {
			t.Fatal("it followed a link")
		}
		if i%100 == 0 {
			s.From(archive.Bytes()).Create(t, "", nil).Want("kept", `cat kept`)
		}
	}
}

func TestACheckpointUncoversNothingInAToolchain(t *testing.T) {
	tools := linkFree(t, t.TempDir())
	must(t, os.WriteFile(tools+"/tool", []byte("seen"), 0o644))
	s := conformance.Open(t, subject, conformance.Setting{DataDir: tools + "/state/sbx"})
	view := s.Host.View
	view.Toolchains = append(view.Toolchains, hostview.Share{Path: "/opt/tools", Source: tools})
	for _, entry := range []testbed.Entry{testbed.Symlink("opt/tools/state", "/tmp"), testbed.File("opt/tools/state/.wh.sbx", ""), testbed.Dir("opt/tools/state/sbx/run")} {
		s.From(testbed.Tar(t, entry)).Create(t, "", nil).Want("seen", `cd /opt/tools && cat tool && ls -A state/sbx`)
	}
}
