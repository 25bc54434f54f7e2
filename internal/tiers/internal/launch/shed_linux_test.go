package launch

import (
	"slices"
	"testing"
)

func TestAllIsShedButCodeConstantsAndTheStubsOwnRegion(t *testing.T) {
	const maps = `1000-2000 r-xp 00000000 fe:00 7 /bin/sbx
2000-3000 r--p 00001000 fe:00 7 /bin/sbx
3000-4000 rw-p 00002000 fe:00 7 /bin/sbx
4000-5000 rw-p 00000000 00:00 0
6000-9000 rw-p 00000000 00:00 0 [anon: Go: heap]
9000-a000 ---p 00000000 00:00 0
b000-c000 r--p 00000000 00:00 0 [vvar]
c000-d000 r-xp 00000000 00:00 0 [vdso]
d000-d800 r-xp 00000000 00:00 0 [usertrap]
e000-f000 rw-p 00000000 00:00 0 [stack]
ffffffffff600000-ffffffffff601000 --xp 00000000 00:00 0 [vsyscall]
`
	want := []region{
		{0, 0x1000, false}, {0x3000, 0x5000, true}, {0x5000, 0x6000, false}, {0x6000, 0x7000, true},
		{0x8000, 0x9000, true}, {0x9000, 0xb000, false}, {0xd800, 0xf000, false},
	}
	if got := toShed(maps, region{start: 0x7000, end: 0x8000}); !slices.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
	for _, bad := range []string{"1000-2000 r-xp\n", "1000-zz r-xp 00000000 fe:00 7\n"} {
		if got := toShed(maps+bad, region{}); got != nil {
			t.Errorf("%q gave %v", bad, got)
		}
	}
}
