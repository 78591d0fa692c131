package main

import (
	"strings"
	"sync"
	"testing"

	"github.com/kindred-db/kindred/examples/internal/harness"
	"github.com/kindred-db/kindred/kindredtest"
)

func expect(t *testing.T, l list, want string, args ...string) {
	t.Helper()
	var out strings.Builder
	if err := run(t.Context(), l, args, &out); err != nil || out.String() != want {
		t.Errorf("%v: got %q, %v; want %q", args, out.String(), err, want)
	}
}

func TestRetriesChangeNothing(t *testing.T) {
	client := kindredtest.New(t).Client
	for _, l := range []list{{client: client, name: "grouped"}, {client: client, name: "scattered", roots: true}} {
		expect(t, l, `[ ] "milk" "Buy milk"`+"\n", "add", "milk", "Buy milk")
		var racers sync.WaitGroup
		for range 6 {
			racers.Go(func() {
				if _, err := l.finish(t.Context(), "milk"); err != nil && !harness.Contended(err) {
					t.Error(err)
				}
			})
		}
		racers.Wait()
		const done = `[x] "milk" "Buy milk"` + "\n"
		expect(t, l, "Finished so far: 1\n"+done, "done", "milk")
		expect(t, l, done, "add", "milk", "Buy milk")
	}
}

func TestOnlyEventualReadsGoOnWithoutAMajority(t *testing.T) {
	cluster := kindredtest.New(t)
	cutOff := cluster.ClientOf(2)
	cluster.Partition(2)
	const added = `[ ] "tea" "Make tea"` + "\n"
	for _, l := range []list{{name: "a", roots: true}, {name: "b", eventual: true}} {
		l.client = cluster.Client
		expect(t, l, added, "add", "tea", "Make tea")
		l.client = cutOff
		expect(t, l, "")
	}
	cluster.Heal()
	expect(t, list{client: cutOff, name: "b"}, added)
}

func TestTrialsFindTheirTasks(t *testing.T) {
	for _, trial := range trials(kindredtest.New(t).Client) {
		read, err := trial.Write(t.Context())
		if seen, readErr := read(t.Context()); err != nil || readErr != nil || !seen {
			t.Errorf("%s: seen %v, %v, %v", trial.Name, seen, err, readErr)
		}
	}
}
