package service

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// ErrUnreadable is for a call that has had its effect, and an answer that makes no sense.
var ErrUnreadable = errors.New("cannot read the answer of Azure")

// Error is an answer that is no success.
type Error struct {
	Status int
	Text   string
}

func (e *Error) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("Azure answered %d %s: %.300s", e.Status, http.StatusText(e.Status), e.Text), ": ")
}

// ErrorHint says what to change.
func (e *Error) ErrorHint() string {
	switch e.Status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return `give the worker's identity the role "Container Apps SandboxGroup Data Owner" on the sandbox group`
	case http.StatusBadRequest, http.StatusNotFound:
		return "check --azure-subscription, --azure-resource-group, --azure-sandbox-group, --azure-region and --azure-disk"
	}
	return ""
}

// Status returns that of the answer which an error stands for, or zero.
func Status(err error) int {
	if answer, ok := errors.AsType[*Error](err); ok {
		return answer.Status
	}
	return 0
}

func errorOf(status int, body []byte) *Error {
	var said struct {
		Error         struct{ Code, Message string }
		Title, Detail string
	}
	_ = json.Unmarshal(body, &said) // the status may be all there is
	words := cmp.Or(said.Error.Code, said.Title) + " " + cmp.Or(said.Error.Message, said.Detail)
	return &Error{status, strings.Join(strings.Fields(words), " ")}
}

// unanswered is the error of a call that got no token, or no answer.
type unanswered struct{ error }

func (e unanswered) Unwrap() error { return e.error }

// ErrorHint says what to change.
func (e unanswered) ErrorHint() string {
	if errors.As(e.error, new(*url.Error)) {
		return "check --azure-region or --azure-endpoint, and that this machine can reach Azure"
	}
	return "sign in with `az login`, or give the worker a managed identity or the AZURE_ variables of a service principal"
}
