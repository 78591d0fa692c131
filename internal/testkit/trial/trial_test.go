package trial

import (
	"flag"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/sim"
)

var (
	seeds     = flag.Uint64("seeds", 48, "how many seeds to run")
	firstSeed = flag.Uint64("first", 1, "the first of them")
	stride    = flag.Uint64("stride", 1, "the gap between them; multiples of 3 add, drain and wipe nodes, and those of 5 lose entries that were sent")
	oneSeed   = flag.Uint64("seed", 0, "run only this seed, and log its faults")
	only      = flag.String("workload", "", "give every seed this workload, which must be one of both modes")
	upgrades  = flag.Uint64("upgrades", 8, "how many seeds to run through an upgrade, from -first on; even ones finish it, and odd ones roll it back")
	traces    = flag.Bool("traces", false, "print each seed's digest, to show that a change leaves behaviour as it was")
)

// A world is small and short-lived, so the collector's usual pace would take half the time.
func TestMain(m *testing.M) {
	debug.SetGCPercent(1000)
	os.Exit(m.Run())
}

func describe(seed uint64, res Result) string {
	res.Shape.Log = nil
	return fmt.Sprintf("seed %d (%s on %+v): %v\nreplay: go test ./internal/testkit/trial -run TestSeeds -seed %d -workload=%s", seed, res.Workload, res.Shape, res.Err, seed, *only)
}

func TestSeeds(t *testing.T) {
	if *oneSeed != 0 {
		if res := run(*oneSeed, NoUpgrade, history.Workload(*only), slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))); res.Err != nil {
			t.Fatal(describe(*oneSeed, res))
		}
		return
	}
	const enoughFailures = 5
	var next, failures, operations, installs, copied, reclaimed, expired, lockWaits, lockRefusals atomic.Int64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := uint64(next.Add(1)); n <= *seeds && failures.Load() < enoughFailures; n = uint64(next.Add(1)) {
				seed := *firstSeed + (n-1)**stride
				res := run(seed, NoUpgrade, history.Workload(*only), nil)
				if *traces {
					fmt.Printf("trace %d %016x\n", seed, res.Trace)
				}
				operations.Add(int64(res.Operations))
				installs.Add(res.Installs)
				copied.Add(res.Copied)
				reclaimed.Add(res.Reclaimed)
				expired.Add(res.Expired)
				lockWaits.Add(res.LockWaits)
				lockRefusals.Add(res.LockRefusals)
				if res.Err != nil {
					failures.Add(1)
					t.Error(describe(seed, res))
				}
			}
		})
	}
	workers.Wait()
	t.Logf("%d seeds, %d operations, %d state transfers installed, %d groups copied for new seats, %d records reclaimed, %d entities expired, %d waits for locks of which %d ran out",
		*seeds, operations.Load(), installs.Load(), copied.Load(), reclaimed.Load(), expired.Load(), lockWaits.Load(), lockRefusals.Load())
	if lockWaits.Load() == 0 {
		t.Error("no seed waited for a lock")
	}
	if copied.Load() == 0 {
		t.Error("no seed moved a seat")
	}
	if installs.Load() == 0 {
		t.Error("no seed installed a state transfer, so the limits are not small enough")
	}
}

func TestAHundredSeedsCoverEachConcurrencyOnThreeAndFiveNodes(t *testing.T) {
	met := map[string]bool{}
	for seed := range uint64(100) {
		shape := randomShape(sim.NewWorld(seed + 1))
		if shape.Nodes >= 3 {
			met[fmt.Sprint(shape.Settings.Mode, shape.Settings.Concurrency, shape.Nodes)] = true
		}
	}
	if len(met) != 6 {
		t.Errorf("they cover only %v", met)
	}
}

func TestUpgrades(t *testing.T) {
	var operations, nextCommands int
	for seed := *firstSeed; seed < *firstSeed+*upgrades; seed++ {
		res := RunUpgrade(seed, []Upgrade{Finished, RolledBack}[seed%2], nil)
		operations, nextCommands = operations+res.Operations, nextCommands+res.NextCommands
		if res.Err != nil {
			t.Errorf("seed %d (%s): %v\nreplay: go test ./internal/testkit/trial -run TestUpgrades -upgrades 1 -first %[1]d", seed, res.Workload, res.Err)
		}
	}
	t.Logf("%d seeds, %d operations, %d commands of the next level applied under faults", *upgrades, operations, nextCommands)
	if *upgrades >= 40 && nextCommands == 0 {
		t.Error("no seed reached the next level while the faults lasted")
	}
}

func TestSeedReplays(t *testing.T) {
	traces := map[uint64]bool{}
	for seed := uint64(1); seed <= 7; seed++ {
		first, second := Run(seed, nil), Run(seed, nil)
		if first.Trace != second.Trace || first.Operations != second.Operations {
			t.Errorf("seed %d (%s) ran differently the second time", seed, first.Workload)
		}
		traces[first.Trace] = true
	}
	if len(traces) < 7 {
		t.Error("different seeds gave the same trace")
	}
}
