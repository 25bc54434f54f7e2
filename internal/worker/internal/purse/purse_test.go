package purse

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"sbx/internal/price"
	"sbx/jobs"
)

// A ledger is a store that can fail either before or after it has written.
type ledger struct {
	mu      sync.Mutex
	earlier jobs.Bill
	ceiling jobs.Spend
	fail    func() (before, after bool)
}

func (l *ledger) Earlier() jobs.Bill { return l.earlier }

func (l *ledger) Hold(_ context.Context, bill jobs.Bill, more jobs.Spend) error {
	var before, after bool
	if l.fail != nil {
		before, after = l.fail()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !before {
		l.ceiling = bill.Total().Plus(more)
	}
	if before || after {
		return errors.New("the store is away")
	}
	return nil
}

func (l *ledger) held() jobs.Spend {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ceiling
}

// A token costs a millionth of a dollar, and a half.
func used(tokens int64) Line {
	return Line{Charge: jobs.Charge{Source: jobs.Metered, Model: "m", Spend: jobs.Spend{Tokens: tokens}}, Cost: price.Nano(1500 * tokens)}
}

func demand(input, want int64) Demand {
	return Demand{Want: want, Least: 16, Worst: func(limit int64) jobs.Spend { return used(input + limit).Spend() }}
}

func TestWhatIsSpentNeverPassesTheCapOrWhatTheStoreHolds(t *testing.T) {
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			source := rand.New(rand.NewPCG(seed, 0))
			random := func(n int64) int64 {
				mu.Lock()
				defer mu.Unlock()
				return source.Int64N(n)
			}
			limit := jobs.Spend{CostUSD: jobs.USD(1 + random(30_000)), Tokens: 1 + random(20_000)}
			store := &ledger{fail: func() (bool, bool) { return random(10) == 0, random(10) == 0 }}
			p := New(t.Context(), limit, store)
			var billed int64 // the provider charges as soon as a call reaches it
			var calls sync.WaitGroup
			for range 40 {
				calls.Go(func() {
					time.Sleep(time.Duration(random(20)) * time.Second)
					input := random(300)
					r, err := p.Reserve(t.Context(), demand(input, 16+random(3000)))
					if err != nil {
						return
					}
					tokens := input + random(r.Cap+1)
					mu.Lock()
					billed += tokens
					if spent := used(billed).Spend(); !spent.Within(limit) || !spent.Within(store.held()) {
						t.Errorf("seed %d: %+v is spent, under a cap of %+v, and the store holds %+v", seed, spent, limit, store.held())
					}
					mu.Unlock()
					time.Sleep(time.Duration(random(5000)) * time.Millisecond)
					r.Settle(used(tokens))
				})
			}
			calls.Wait()
			if p.Close(); p.Bill().Total() != used(billed).Spend() {
				t.Errorf("seed %d: the bill is %+v for %d tokens", seed, p.Bill(), billed)
			}
		})
	}
}

func TestACallWaitsThenIsLoweredThenIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &ledger{}
		p := New(t.Context(), jobs.Spend{CostUSD: 1e6, Tokens: 1000}, store)
		defer p.Close()
		first, _ := p.Reserve(t.Context(), demand(0, 900))
		time.AfterFunc(time.Minute, func() { first.Settle(used(100)) })
		second, _ := p.Reserve(t.Context(), demand(0, 900))
		second.Settle(used(700))
		time.Sleep(3 * recordInterval)
		idle := store.held().Tokens
		third, _ := p.Reserve(t.Context(), demand(50, 900))
		third.Settle(used(190))
		_, err := p.Reserve(t.Context(), demand(0, 900))
		const want = "900 800 150 Token limit reached: 990 tokens used, the next call could take 16, limit is 1000 false"
		if got := fmt.Sprint(second.Cap, idle, third.Cap, " ", err, " ", p.Breach().Starved); got != want {
			t.Errorf("got %s", got)
		}
	})
}

func TestOnlyALargeEarlierChargeExcusesALoweredCap(t *testing.T) {
	for earlier, want := range map[int64]bool{0: false, 1: false, 600: true} {
		p := New(t.Context(), jobs.Spend{CostUSD: 1e6, Tokens: 1000}, &ledger{earlier: jobs.Bill{{Source: jobs.Unsettled, Spend: jobs.Spend{Tokens: earlier}}}})
		r, err := p.Reserve(t.Context(), demand(0, 5000))
		if err != nil || r.Cap != 1000-earlier || r.Starved != want {
			t.Fatalf("after %d: %+v, %v", earlier, r, err)
		}
		r.Settle()
		p.Close()
	}
}

func TestManyModelsKeepTheBillSmallAndWhole(t *testing.T) {
	p := New(t.Context(), jobs.Spend{CostUSD: 1, Tokens: 1e9}, nil)
	for i := range 1000 {
		p.Report(Line{Charge: jobs.Charge{Source: jobs.Reported, Model: fmt.Sprint(i), Spend: jobs.Spend{Tokens: 1}}, Cost: 3e18})
	}
	if bill := p.Bill(); len(bill) > mostModels+1 || bill.Total().Tokens != 1000 || bill.Total().CostUSD < 3e15 || p.Breach().Limit != jobs.LimitCost {
		t.Errorf("got %+v and %+v", bill, p.Breach())
	}
}
