package worker

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"syscall"

	"sbx/internal/api"
	"sbx/internal/input"
	"sbx/internal/tiers"
	"sbx/jobs"
)

// faultOf gives an error its status and its code.
func faultOf(err error) *api.Fault {
	f := api.FaultOf(err, http.StatusInternalServerError)
	if errors.As(err, new(*api.Fault)) {
		return f
	}
	if pull := (*tiers.PullError)(nil); errors.As(err, new(*tiers.Refusal)) {
		return api.NewFault(http.StatusForbidden, api.CodeRefused, err.Error(), input.HintOf(err))
	} else if errors.As(err, &pull) && pull.Lasting || errors.Is(err, tiers.ErrUnsavable) || errors.Is(err, tiers.ErrBadCheckpoint) {
		f.Status = http.StatusUnprocessableEntity
	} else if errors.Is(err, syscall.ECONNREFUSED) && pull == nil {
		return api.NewFault(http.StatusConflict, api.CodeNoListener, err.Error(), "start a server there first, as with sbx exec")
	}
	return f
}

// fileFault is faultOf for a transfer, where an error of the system is about the path.
func fileFault(err error) error {
	for _, kind := range []struct {
		errs       []error
		status     int
		code, hint string
	}{
		{[]error{fs.ErrNotExist}, http.StatusNotFound, api.CodeNoFile, "a relative path starts at the sandbox's working folder"},
		{[]error{fs.ErrPermission, syscall.EROFS}, http.StatusForbidden, api.CodePermission, "a transfer may do what the sandbox's user may; its working folder, HOME and /tmp are writable"},
		{[]error{syscall.EISDIR}, http.StatusConflict, api.CodeIsFolder, ""},
		{[]error{syscall.EDQUOT, syscall.ENOSPC}, http.StatusInsufficientStorage, api.CodeNoSpace, "the limit is resource_limits.max_disk_mb"},
		{[]error{fs.ErrInvalid, fs.ErrExist, syscall.EINVAL, syscall.ENOTDIR, syscall.ENAMETOOLONG, syscall.ELOOP, syscall.ENXIO, syscall.ETXTBSY}, http.StatusBadRequest, api.CodeInvalidPath, ""},
	} {
		for _, known := range kind.errs {
			if errors.Is(err, known) && !errors.Is(err, tiers.ErrLost) {
				return api.NewFault(kind.status, kind.code, err.Error(), kind.hint)
			}
		}
	}
	return err
}

func badRequest(err error) error { return api.FaultOf(err, http.StatusBadRequest) }

// explain returns the fault for an error in the use of a body, and ends a box that it shows to be lost.
func (b *box) explain(y *body, err error) *api.Fault {
	if y.ctx.Err() != nil {
		return api.FaultOf(context.Cause(y.ctx), http.StatusGone)
	}
	if errors.Is(err, tiers.ErrLost) {
		status, message := y.monitor.autopsy(err)
		go b.end(y, status, message) // which waits for this request
		return api.Ended(&jobs.Sandbox{ID: b.base.JobID, Status: status, Message: message})
	}
	return faultOf(err)
}
