package image

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/cache"
	"sbx/internal/tiers/internal/layer"
)

// unusable marks a fault of the image itself.
type unusable struct{ error }

func (u unusable) Unwrap() error { return u.error }

// failure says why a pull failed, what to do, and whether to try again.
func failure(reference string, err error) error {
	f := &tiers.PullError{Reference: reference, Err: err, Lasting: true}
	var answer *transport.Error
	var refusal *tiers.Refusal
	switch {
	case errors.Is(err, cache.ErrTooLarge), errors.Is(err, layer.ErrNoRoom):
		f.Err, f.Hint = cache.ErrTooLarge, "the worker's operator raises that with --image-cache"
	case errors.As(err, new(unusable)), errors.Is(err, layer.ErrMalformed):
		f.Hint = "check that it is the image you mean, and whole; or build it again"
	case errors.As(err, &refusal): // not wrapped, or the job would count as denied
		f.Err, f.Hint = errors.New(refusal.Reason), refusal.Hint
	case !errors.As(err, &answer):
		f.Lasting, f.Hint = false, "check that the worker can reach the registry and has room on its disk; sbx retry runs a batch's job again"
	case answer.StatusCode == http.StatusNotFound:
		f.Err, f.Hint = errors.New("the registry does not have it"), "check its name and tag; a local image is named by a path, such as ./image.tar"
	case answer.StatusCode == http.StatusUnauthorized, answer.StatusCode == http.StatusForbidden:
		f.Err = fmt.Errorf("the registry refuses access (%d), or does not have it", answer.StatusCode)
		f.Hint = "check its name, and log in with docker login as the worker's user, or point DOCKER_CONFIG at a folder with config.json"
	case answer.StatusCode == http.StatusTooManyRequests:
		f.Lasting, f.Err = false, errors.New("the registry still limits the worker's requests (429)")
		f.Hint = "log in on the worker for a higher limit, or use sbx retry later"
	default:
		f.Lasting = answer.StatusCode < http.StatusInternalServerError && answer.StatusCode != http.StatusRequestTimeout
		f.Hint = "use sbx retry once the registry works"
	}
	return f
}
