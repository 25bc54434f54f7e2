package oci

import (
	"encoding/binary"
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// addSecondAddress does in a guest's kernel what a jail does in the host's. It
// takes netlink, since gVisor has no ioctl for it.
func addSecondAddress() error {
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request := struct {
		unix.NlMsghdr
		unix.IfAddrmsg
		unix.RtAttr
		Address [4]byte
	}{
		unix.NlMsghdr{Type: unix.RTM_NEWADDR, Flags: unix.NLM_F_REQUEST | unix.NLM_F_ACK | unix.NLM_F_CREATE},
		unix.IfAddrmsg{Family: unix.AF_INET, Prefixlen: 8, Index: 1},
		unix.RtAttr{Len: unix.SizeofRtAttr + 4, Type: unix.IFA_LOCAL},
		[4]byte{127, 0, 0, 2},
	}
	request.NlMsghdr.Len = uint32(binary.Size(request))
	wire, err := binary.Append(nil, binary.NativeEndian, request)
	if err = errors.Join(err, unix.Sendto(socket, wire, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK})); err != nil {
		return err
	}
	answer := make([]byte, 512)
	if _, _, err := unix.Recvfrom(socket, answer, 0); err != nil {
		return err
	}
	if errno := -int32(binary.NativeEndian.Uint32(answer[unix.SizeofNlMsghdr:])); errno != 0 {
		return syscall.Errno(errno)
	}
	return nil
}
