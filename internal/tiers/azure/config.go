package azure

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"sbx/internal/lazy"
	"sbx/internal/tiers"
	"sbx/internal/tiers/azure/internal/keeper"
	"sbx/internal/tiers/azure/internal/service"
)

// DefaultDisk is the public disk image that sandboxes start from.
const DefaultDisk = "python-3.13"

// Config holds the operator's settings.
type Config struct {
	// These name a sandbox group that exists.
	Subscription, ResourceGroup, SandboxGroup string
	// Region is that of the group, such as westus2.
	Region string
	// Disk names a public disk image that has Python 3.9 or later. Empty means DefaultDisk.
	Disk string
	// Endpoint, if set, is an https URL to use in place of the region's.
	Endpoint string
	// Log gets what goes wrong with no job to tell. Nil drops that.
	Log *slog.Logger

	// Tests replace these. Each zero value stands for the real one.
	credential azcore.TokenCredential
	transport  http.RoundTripper
	timing     keeper.Timing
}

func (c Config) withDefaults() Config {
	c.Disk, c.Log = cmp.Or(c.Disk, DefaultDisk), cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	c.timing = cmp.Or(c.timing, keeper.Timing{Lease: 2 * time.Minute, Pause: 400 * time.Millisecond})
	return c
}

var (
	resourceName = lazy.Regexp(`^[\pL\pN_(][\pL\pN_().-]{0,127}$`)
	regionName   = lazy.Regexp(`^[a-z0-9]{1,63}$`)
)

// group checks the settings.
func (c Config) group() (service.Group, error) {
	for _, setting := range []struct{ flag, value, hint string }{
		{"--azure-subscription", c.Subscription, "give the id that `az account show --query id` prints"},
		{"--azure-resource-group", c.ResourceGroup, "give the name of the resource group that has the sandbox group"},
		{"--azure-sandbox-group", c.SandboxGroup, "give the name of a sandbox group that exists"},
		{"--azure-disk", c.Disk, "give the name of a public disk image, such as " + DefaultDisk},
	} {
		if !resourceName().MatchString(setting.value) {
			return service.Group{}, badSetting(setting.flag, setting.value, setting.hint)
		}
	}
	if (c.Endpoint == "" || c.Region != "") && !regionName().MatchString(c.Region) {
		return service.Group{}, badSetting("--azure-region", c.Region, "give the short name of the sandbox group's region, such as westus2")
	}
	endpoint, err := url.Parse(cmp.Or(c.Endpoint, "https://management."+c.Region+".azuredevcompute.io"))
	if err != nil || endpoint.Scheme != "https" || endpoint.Hostname() == "" || strings.ContainsAny(c.Endpoint, "@?#") {
		return service.Group{}, badSetting("--azure-endpoint", c.Endpoint, "give a URL such as https://HOST, or leave it to --azure-region")
	}
	return service.Group{Endpoint: endpoint, Subscription: c.Subscription, ResourceGroup: c.ResourceGroup, Name: c.SandboxGroup}, nil
}

func badSetting(flag, value, hint string) error {
	if value == "" {
		return &tiers.Refusal{Reason: "the azure tier needs " + flag, Hint: hint}
	}
	return &tiers.Refusal{Reason: fmt.Sprintf("%s cannot be %q", flag, value), Hint: hint}
}
