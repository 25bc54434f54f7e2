package azure

import (
	"context"
	"net/http"
	"testing"
	"time"

	"sbx/capability"
	"sbx/internal/azuretest"
	"sbx/internal/testbed"
	"sbx/internal/tiers"
	"sbx/internal/tiers/azure/internal/keeper"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/conformance"
)

var patience = testbed.Patience(time.Minute)

func configFor(fake *azuretest.Server) Config {
	return Config{
		Subscription: azuretest.Subscription, ResourceGroup: azuretest.ResourceGroup, SandboxGroup: azuretest.SandboxGroup, Endpoint: fake.URL,
		credential: azuretest.Credential{}, transport: fake.Transport, timing: keeper.Timing{Lease: patience, Pause: 2 * time.Millisecond},
	}
}

func subjectFor(config Config) conformance.Subject {
	return conformance.Subject{Name: capability.TierAzure, New: func(h *host.Host) (tiers.Tier, error) { return New(context.Background(), h, config) }}
}

// start returns a fake on which nothing may be left when the test ends.
func start(t *testing.T) *azuretest.Server {
	fake := azuretest.Start(t)
	t.Cleanup(func() {
		if left := fake.Sandboxes(); len(left) > 0 {
			t.Errorf("left on the service: %+v", left)
		}
	})
	return fake
}

// open returns a tier that has not been probed.
func open(t *testing.T, config Config, dataDir string) *conformance.Suite {
	t.Helper()
	h, err := host.Open(host.Config{DataDir: dataDir, NoCgroups: true})
	must(t, err)
	t.Cleanup(func() { must(t, h.Close()) })
	tier, err := New(t.Context(), h, config)
	must(t, err)
	t.Cleanup(func() { must(t, tier.Close()) })
	return &conformance.Suite{Tier: tier}
}

func fresh(t *testing.T) (*azuretest.Server, *conformance.Suite) {
	fake := start(t)
	return fake, open(t, configFor(fake), t.TempDir())
}

func parse(t *testing.T, file string) *capability.Capability {
	t.Helper()
	c, err := capability.Parse("test.yaml", []byte(file))
	must(t, err)
	return c
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never saw " + what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestConformance(t *testing.T) {
	const (
		theFakes  = "this would test the fake's own sandbox; on Azure the boundary is a virtual machine, with no filter inside"
		noCaller  = "no host folder is shared with a caller"
		noGateway = "the service carries egress, and not the worker; see TestTheServiceEnforcesEgressRules"
	)
	except := map[string]string{
		"the kernel is not the host's":                                                     "that is the service's property, and the fake cannot show it",
		"a process has no capabilities, no new privileges and a filter":                    theFakes,
		"no namespace can be made":                                                         theFakes,
		"no lease can block a neighbour":                                                   theFakes,
		"the root holds only what is allowed":                                              "the root is the operator's disk image; see TestAJobIsNobodyAndGetsNoIdentity",
		"a link in a caller's folder widens no grant":                                      noCaller,
		"a caller's folder is readable, less the data directory":                           noCaller,
		"the worker can serve any loopback address and port":                               noGateway,
		"the worker can serve the resolver":                                                noGateway,
		"there is no network but a loopback of its own":                                    noGateway,
		"what root has set up shows read-only to another user":                             "no job is root",
		"nothing in a checkpoint leads to the host or has a say in how its sandbox starts": "it needs mounts; see TestACheckpointStaysInTheJobsFolders",
	}
	if !testing.Short() {
		t.Run("steady", func(t *testing.T) { conformance.RunRemote(t, subjectFor(configFor(start(t))), except) })
	}
	t.Run("faltering", func(t *testing.T) {
		fake := start(t)
		fake.Behave(azuretest.Quirks{SlowLooks: 3, PageSize: 1})
		fake.Inject(
			azuretest.Fault{Status: http.StatusBadGateway, After: true, Every: 5},
			azuretest.Fault{Status: http.StatusTooManyRequests, Every: 7},
			azuretest.Fault{Status: http.StatusServiceUnavailable, Every: 11},
		)
		conformance.RunRemote(t, subjectFor(configFor(fake)), except)
	})
}
