package egress

import (
	"errors"
	"io"
	"net/netip"
	"strings"
	"testing"
	"testing/iotest"
)

func TestPermitted(t *testing.T) {
	allowed := []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16"), netip.MustParsePrefix("11.0.0.2/32")}
	own := []netip.Addr{netip.MustParseAddr("11.0.0.1"), netip.MustParseAddr("11.0.0.2")}
	for want, list := range map[bool]string{
		true: `1.1.1.1 11.0.0.3 100.128.0.0 172.32.0.1 223.255.255.255 2606:4700::1 ::ffff:1.1.1.1 64:ff9b::1.1.1.1
			10.1.2.3 ::ffff:10.1.2.3 11.0.0.2`,
		false: `0.0.0.0 0.1.2.3 10.2.0.1 100.100.100.200 127.0.0.1 127.255.0.1 168.63.129.16 169.254.169.254 172.31.255.255
			192.0.0.192 192.168.1.1 198.18.0.1 224.0.0.1 255.255.255.255 11.0.0.1
			:: ::1 ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:11.0.0.1 64:ff9b::169.254.169.254 64:ff9b::11.0.0.1 64:ff9b:1::1 2001::1 2002:7f00:1::1
			fc00::1 fd00:ec2::254 fe80::1 fe80::1%eth0 fec0::1 ff02::1`,
	} {
		for text := range strings.FieldsSeq(list) {
			if permitted(netip.MustParseAddr(text), allowed, own) != want {
				t.Errorf("%s: want %t", text, want)
			}
		}
	}
	if permitted(netip.Addr{}, allowed, own) {
		t.Error("no address is permitted")
	}
}

func TestHTTPCannotPassForAnotherProtocol(t *testing.T) {
	for text, isHTTP := range map[string]bool{
		"GET / HTTP/1.1\r\n":                                       true,
		"\r\n\n get  /  http/1.0 \n":                               true,
		"GET /" + strings.Repeat("a", 100_000) + " HTTP/01.01\r\n": true,
		"DESCRIBE / RTSP/1.1\r\n":                                  true,
		"\r\nGET /\r\n":                                            true,
		"GET key\r\n":                                              false,
		"SSH-2.0-OpenSSH\r\nGET / HTTP/1.1\r\n":                    false,
		"\x00\x00\x00\x08\x04\xd2\x16\x2f":                         false,
	} {
		got, err := io.ReadAll(&lineGuard{from: iotest.OneByteReader(strings.NewReader(text))})
		if errors.Is(err, errLateHTTP) != isHTTP || (string(got) == text) == isHTTP {
			t.Errorf("%.40q: %d bytes passed, %v", text, len(got), err)
		}
	}
}
