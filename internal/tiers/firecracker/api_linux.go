package firecracker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/firecracker-microvm/firecracker-go-sdk/client"
	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"
	ops "github.com/firecracker-microvm/firecracker-go-sdk/client/operations"
	openapi "github.com/go-openapi/runtime/client"
)

// This file has all use of the SDK. That is its API client, and not its Machine,
// which starts the process itself and by default turns the VMM's seccomp off.

const (
	agentPort = 1024
	guestCID  = 3
	retryGap  = 2 * time.Millisecond

	stateFile  = snapshotFolder + "/state"
	memoryFile = snapshotFolder + "/memory"
)

// disks are in the order in which the guest finds them.
var disks = []string{rootDisk, scratchDisk, sharesDisk}

func driveID(disk string) string { return strings.TrimSuffix(disk, ".disk") }

// dial waits for one of the VMM's sockets.
func (v *vmm) dial(ctx context.Context, name string, greet func(net.Conn) error) (net.Conn, error) {
	for gap := retryGap; ; gap = min(gap*5/4, 50*retryGap) {
		conn, err := v.connect(ctx, name)
		if err == nil {
			if err = greet(conn); err == nil {
				return conn, nil
			}
			_ = conn.Close()
		}
		select {
		case <-time.After(gap):
		case <-v.Ended():
			return nil, errors.New("the virtual machine has ended")
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// dialAgent connects to the agent, once that listens.
func (v *vmm) dialAgent(ctx context.Context) (net.Conn, error) {
	return v.dial(ctx, agentSocket, func(conn net.Conn) error {
		// A request that comes before the guest's driver is ready gets no answer.
		_ = conn.SetDeadline(time.Now().Add(v.bootTimeout / 10))
		_, err := fmt.Fprintln(conn, "CONNECT", agentPort)
		// Byte by byte, as the stream follows: "OK port" is the VMM's, and a line end the agent's.
		for lines, next := 0, make([]byte, 1); lines < 2 && err == nil; {
			if _, err = io.ReadFull(conn, next); next[0] == '\n' {
				lines++
			}
		}
		return errors.Join(err, conn.SetDeadline(time.Time{}))
	})
}

func (v *vmm) api() ops.ClientIface {
	transport := openapi.New(client.DefaultHost, client.DefaultBasePath, client.DefaultSchemes)
	transport.Transport = &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return v.dial(ctx, apiSocket, func(net.Conn) error { return nil })
		},
	}
	return client.New(transport, nil).Operations
}

// A request is one call of the API.
type request struct {
	what string
	send func() error
}

func sendAll(requests ...request) error {
	for _, r := range requests {
		if err := r.send(); err != nil {
			return fmt.Errorf("%s: %w", r.what, err)
		}
	}
	return nil
}

func sent[T any](_ T, err error) error { return err }

// boot describes the machine and starts it.
func (v *vmm) boot(ctx context.Context, s shape, commandLine string) error {
	api := v.api()
	requests := []request{
		{"size the machine", func() error {
			body := &models.MachineConfiguration{VcpuCount: &s.cpus, MemSizeMib: &s.memoryMB, TrackDirtyPages: true}
			return sent(api.PutMachineConfiguration(ops.NewPutMachineConfigurationParamsWithContext(ctx).WithBody(body)))
		}},
		{"load the kernel", func() error {
			body := &models.BootSource{KernelImagePath: new(kernelFile), InitrdPath: initrdFile, BootArgs: commandLine}
			return sent(api.PutGuestBootSource(ops.NewPutGuestBootSourceParamsWithContext(ctx).WithBody(body)))
		}},
		{"add vsock", func() error {
			body := &models.Vsock{GuestCid: new(int64(guestCID)), UdsPath: new(agentSocket)}
			return sent(api.PutGuestVsock(ops.NewPutGuestVsockParamsWithContext(ctx).WithBody(body)))
		}},
	}
	for _, disk := range disks {
		requests = append(requests, request{"add " + disk, func() error {
			body := &models.Drive{DriveID: new(driveID(disk)), PathOnHost: &disk, IsReadOnly: new(disk != scratchDisk), IsRootDevice: new(false)}
			return sent(api.PutGuestDriveByID(ops.NewPutGuestDriveByIDParamsWithContext(ctx).WithDriveID(driveID(disk)).WithBody(body)))
		}})
	}
	return sendAll(append(requests, request{"start the machine", func() error {
		body := &models.InstanceActionInfo{ActionType: new(models.InstanceActionInfoActionTypeInstanceStart)}
		return sent(api.CreateSyncAction(ops.NewCreateSyncActionParamsWithContext(ctx).WithInfo(body)))
	}})...)
}

// save writes a snapshot. That of the pages which were touched since the boot is
// a whole one, and takes no room for the others.
func (v *vmm) save(ctx context.Context) error {
	api := v.api()
	return sendAll(
		request{"pause the machine", func() error {
			return sent(api.PatchVM(ops.NewPatchVMParamsWithContext(ctx).WithBody(&models.VM{State: new(models.VMStatePaused)})))
		}},
		request{"save a snapshot", func() error {
			body := &models.SnapshotCreateParams{SnapshotPath: new(stateFile), MemFilePath: new(memoryFile), SnapshotType: models.SnapshotCreateParamsSnapshotTypeDiff}
			return sent(api.CreateSnapshot(ops.NewCreateSnapshotParamsWithContext(ctx).WithBody(body)))
		}})
}

// restore starts from the snapshot, and tells the guest that its disks have changed.
func (v *vmm) restore(ctx context.Context) error {
	api := v.api()
	requests := []request{{"load the snapshot", func() error {
		body := &models.SnapshotLoadParams{SnapshotPath: new(stateFile), MemFilePath: new(memoryFile), ResumeVM: true}
		return sent(api.LoadSnapshot(ops.NewLoadSnapshotParamsWithContext(ctx).WithBody(body)))
	}}}
	for _, disk := range disks {
		requests = append(requests, request{"attach " + disk, func() error {
			body := &models.PartialDrive{DriveID: new(driveID(disk)), PathOnHost: disk}
			return sent(api.PatchGuestDriveByID(ops.NewPatchGuestDriveByIDParamsWithContext(ctx).WithDriveID(driveID(disk)).WithBody(body)))
		}})
	}
	return sendAll(requests...)
}
