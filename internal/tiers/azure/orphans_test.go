package azure

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"sbx/capability"
	"sbx/internal/azuretest"
	"sbx/internal/input"
	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/conformance"
)

func ledgerOf(s *conformance.Suite) *ledger { return s.Tier.(*tier).ledger }

// claimOne makes a remote sandbox, with no keeper.
func claimOne(t *testing.T, l *ledger) *claim {
	t.Helper()
	request, err := requestFor(tiers.Spec{Capability: capability.Default()}, DefaultDisk)
	must(t, err)
	c := l.newClaim()
	must(t, c.create(t.Context(), request))
	return c
}

func has(t *testing.T, fake *azuretest.Server, claims ...*claim) {
	t.Helper()
	if got := fake.Sandboxes(); !slices.EqualFunc(got, claims, func(s azuretest.Sandbox, c *claim) bool { return s.ID == c.id }) {
		t.Fatalf("the service has %+v, want %d", got, len(claims))
	}
}

func TestACreateThatFailsLeavesNothing(t *testing.T) {
	fake, s := fresh(t)
	for words, c := range map[string]struct {
		azuretest.Quirks
		azuretest.Fault
	}{
		"state Failed":            {Quirks: azuretest.Quirks{Failing: true, SlowLooks: 2}},
		"another egress policy":   {Quirks: azuretest.Quirks{Lax: true}},
		"run commands as root":    {Quirks: azuretest.Quirks{User: "1000"}},
		"502 Bad Gateway":         {Fault: azuretest.Fault{Call: azuretest.Create, Status: http.StatusBadGateway, After: true}},
		"upload the keeper":       {Fault: azuretest.Fault{Call: azuretest.WriteFile, Status: http.StatusInternalServerError}},
		"SandboxGroup Data Owner": {Fault: azuretest.Fault{Call: azuretest.Create, Status: http.StatusForbidden}},
	} {
		fake.Behave(c.Quirks)
		if fake.Inject(); c.Status != 0 {
			fake.Inject(c.Fault)
		}
		if _, err := s.Try(t, "", nil); err == nil || !strings.Contains(err.Error()+input.HintOf(err), words) {
			t.Errorf("got %v, want an error about %s", err, words)
		}
		has(t, fake)
	}
}

func TestACancelledCreateLeavesNothing(t *testing.T) {
	fake, s := fresh(t)
	fake.Behave(azuretest.Quirks{SlowLooks: 1 << 30})
	for _, call := range []azuretest.Call{azuretest.Create, azuretest.Get} {
		ctx, cancel := context.WithCancel(t.Context())
		before, failed := fake.Calls(call), make(chan error)
		go func() {
			_, err := s.Tier.Create(ctx, tiers.Spec{Capability: capability.Default()})
			failed <- err
		}()
		eventually(t, "the call", func() bool { return fake.Calls(call) > before })
		if cancel(); !errors.Is(<-failed, context.Canceled) {
			t.Errorf("cancelling at the call %s gave another error", call)
		}
		has(t, fake)
	}
}

func TestARepeatedCreateLeavesOneSandbox(t *testing.T) {
	fake, s := fresh(t)
	fake.Behave(azuretest.Quirks{PageSize: 1})
	fake.Inject(
		azuretest.Fault{Call: azuretest.Create, Status: http.StatusTooManyRequests, RetryAfter: "1", Times: 1},
		azuretest.Fault{Call: azuretest.Create, Status: http.StatusGatewayTimeout, After: true, Times: 2},
	)
	c := claimOne(t, ledgerOf(s))
	has(t, fake, c)
	if made := fake.Sandboxes()[0]; fake.Calls(azuretest.Delete) != 2 || !made.Lifecycle.AutoSuspendPolicy.Enabled || !made.Lifecycle.AutoDeletePolicy.Enabled {
		t.Errorf("%d deletes left %+v", fake.Calls(azuretest.Delete), made)
	}
	must(t, c.release())
}

func TestADeleteThatFailedIsTriedAgainAtTheEnd(t *testing.T) {
	fake, s := fresh(t) // which checks that
	c := claimOne(t, ledgerOf(s))
	fake.Inject(azuretest.Fault{Call: azuretest.Delete, Status: http.StatusServiceUnavailable})
	if c.release() == nil {
		t.Error("it reports no failure")
	}
	has(t, fake, c)
	fake.Inject()
}

func TestASweepTakesOnlyWhatADeadWorkerOfItsOwnLeft(t *testing.T) {
	fake, dir, copied := start(t), t.TempDir(), t.TempDir()
	fake.Behave(azuretest.Quirks{PageSize: 2})
	alive := ledgerOf(open(t, configFor(fake), dir))
	must(t, os.CopyFS(copied+"/azure", os.DirFS(dir+"/azure")))
	must(t, os.Remove(strings.Replace(alive.lock.Path(), alive.dir, filepath.Join(copied, "azure", filepath.Base(alive.dir)), 1)))
	kept := []*claim{
		claimOne(t, alive),
		claimOne(t, ledgerOf(open(t, configFor(fake), copied))),
		claimOne(t, ledgerOf(open(t, configFor(fake), t.TempDir()))),
	}
	dead := ledgerOf(open(t, configFor(fake), dir))
	dead.stop()
	for range 3 {
		claimOne(t, dead)
	}
	must(t, dead.lock.Close()) // as the end of its process would

	next := ledgerOf(open(t, configFor(fake), dir))
	eventually(t, "the sweep at the start", func() bool { return len(fake.Sandboxes()) <= len(kept) })
	must(t, os.Chtimes(dead.lock.Path(), time.Time{}, time.Now().Add(-2*bootTimeout)))
	must(t, next.sweep(t.Context()))
	has(t, fake, kept...)
	if _, err := os.Stat(dead.lock.Path()); err == nil {
		t.Error("the dead worker is still on record")
	}
	for _, c := range kept {
		must(t, c.release())
	}
}

func TestTheTokenFollowsNoLinkToAnotherHost(t *testing.T) {
	fake, s := fresh(t)
	first, second := claimOne(t, ledgerOf(s)), claimOne(t, ledgerOf(s))
	fake.Behave(azuretest.Quirks{PageSize: 1, NextHost: strings.Replace(fake.URL, "https://127.0.0.1", "localhost", 1)})
	if err := ledgerOf(s).sweep(t.Context()); err == nil || !strings.Contains(err.Error(), "which is not the service") {
		t.Errorf("got %v", err)
	}
	must(t, errors.Join(first.release(), second.release()))
}

type signedOut struct{}

func (signedOut) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{}, errors.New("nobody is signed in")
}

func TestAWorkerThatGetsNoAnswerIsToldWhatToCheck(t *testing.T) {
	fake := start(t)
	for hint, spoil := range map[string]func(*Config){
		"az login":              func(c *Config) { c.credential = signedOut{} },
		"--azure-endpoint":      func(c *Config) { c.transport = &http.Transport{} }, // which does not trust the fake
		"--azure-sandbox-group": func(c *Config) { c.SandboxGroup = "another" },
		"--azure-disk":          func(c *Config) { c.Disk = "another" },
	} {
		config := configFor(fake)
		spoil(&config)
		if _, err := tiers.Probe(t.Context(), open(t, config, t.TempDir()).Tier); !strings.Contains(input.HintOf(err), hint) {
			t.Errorf("got %v with the hint %q, want %s", err, input.HintOf(err), hint)
		}
	}
}
