package nemesis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer/shaped"
)

// picture shows each node's links: a dot works, x is cut, and ~ is degraded.
func picture(s State) string {
	var rows []string
	for _, node := range s {
		row := ""
		for _, link := range node.Links {
			switch link {
			case shaped.Fault{}:
				row += "."
			case shaped.Cut:
				row += "x"
			default:
				row += "~"
			}
		}
		rows = append(rows, row)
	}
	return strings.Join(rows, " ")
}

func newPlan(t *testing.T, name string, nodes int, powers Powers) *Plan {
	t.Helper()
	plan, err := NewPlan([]string{name}, nodes, powers, 1)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestPartitionShapes(t *testing.T) {
	for name, want := range map[string]string{
		"majority": "..xxx ..xxx xx... xx... xx...",
		"isolate":  ".xxxx x.... x.... x.... x....",
		"flap":     ".xxxx x.... x.... x.... x....",
		"bridge":   "...xx ...xx ..... xx... xx...",
	} {
		plan, state := newPlan(t, name, 5, AllPowers), Healthy(5)
		_, inflict := plan.choices[0].plan(plan.rng, []int{0, 1, 2, 3, 4})
		inflict(state, 0)
		if picture(state) != want {
			t.Errorf("%s: got %s, want %s", name, picture(state), want)
		}
	}
}

func TestEveryNemesisDoesHarmWithinItsPowers(t *testing.T) {
	for _, n := range nemeses() {
		plan := newPlan(t, n.name, 3, AllPowers)
		for range 50 {
			var used Powers
			state := plan.next().states[0]
			for _, node := range state {
				for power, is := range map[Powers]bool{Kill: node.Killed, Freeze: node.Frozen, SetClocks: node.ClockOffset != 0} {
					if is {
						used |= power
					}
				}
			}
			switch picture(state) {
			case "... ... ...":
			case ".xx x.. x..", ".x. x.x .x.", "..x ..x xx.":
				used |= Isolate
			default:
				used |= ShapeLinks
			}
			if used != n.needs {
				t.Fatalf("%s uses powers %b, and claims %b: %+v", n.name, used, n.needs, state)
			}
		}
	}
}

func TestAFavouriteBeginsEveryOtherOutbreakIfItWasChosen(t *testing.T) {
	mixed, kills := newPlan(t, Mixed, 3, AllPowers), newPlan(t, "kill", 3, AllPowers)
	mixed.Favour(Mute)
	kills.Favour(Mute)
	others := 0
	for i := range 20 {
		muted := strings.HasPrefix(mixed.next().name, Mute)
		if !muted {
			others++
		}
		if i%2 == 0 && !muted || kills.next().name != "kill" {
			t.Fatalf("outbreak %d is of the wrong fault", i)
		}
	}
	if others == 0 {
		t.Error("the favourite left no room for other faults")
	}
}

func TestImpossibleFaultsAreRefused(t *testing.T) {
	for name, reason := range map[string]string{"clock-skew": "cannot be injected", "majority": "at least 3", "meteor": "no nemesis"} {
		if _, err := NewPlan([]string{name}, 1, Kill|Isolate, 1); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%s: got %v, want %q", name, err, reason)
		}
	}
	if got := len(newPlan(t, Mixed, 3, Kill).choices); got != 2 {
		t.Errorf("a target that can only be killed is given %d sorts of fault, want 2", got)
	}
}

// strictNode fails a call that makes no sense in its condition.
type strictNode struct {
	Condition
	crashAtThaw, hosting bool
}

func (n *strictNode) move(allowed bool, to Condition) error {
	if !allowed {
		return fmt.Errorf("cannot go from %+v to %+v", n.Condition, to)
	}
	n.Condition = to
	return nil
}

func (n *strictNode) awake() bool                 { return !n.Killed && !n.Frozen }
func (n *strictNode) Start(context.Context) error { return n.move(n.Killed, Condition{}) }
func (n *strictNode) Kill(context.Context) error  { return n.move(!n.Killed, Condition{Killed: true}) }
func (n *strictNode) Freeze(context.Context) error {
	return n.move(n.awake(), Condition{Frozen: true, Surroundings: n.Surroundings})
}

func (n *strictNode) Thaw(context.Context) error {
	return n.move(n.Frozen, Condition{Killed: n.crashAtThaw, Surroundings: n.Surroundings})
}

func (n *strictNode) Surround(_ context.Context, s Surroundings) error {
	return n.move(n.awake(), Condition{Surroundings: s})
}

func (n *strictNode) Crash(context.Context) (string, error) {
	if n.Killed {
		return "panic", nil
	}
	return "", nil
}

func (n *strictNode) Wipe(ctx context.Context) error { return n.Kill(ctx) }
func (n *strictNode) Drain(context.Context) error    { return n.move(n.awake(), n.Condition) }
func (n *strictNode) Settle(context.Context) error   { return n.move(n.awake(), n.Condition) }

func (n *strictNode) Invite(context.Context) error {
	n.hosting = !n.hosting
	return n.move(n.hosting, n.Condition)
}

func (n *strictNode) Dismiss(context.Context) error {
	n.hosting = !n.hosting
	return n.move(!n.hosting, n.Condition)
}

func drive(t *testing.T, name string, nodes ...*strictNode) (d *Driver) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		var all []Node
		for _, n := range nodes {
			n.Condition = Healthy(len(nodes))[0]
			all = append(all, n)
		}
		d = NewDriver(all)
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
		defer cancel()
		if err := errors.Join(d.Run(ctx, sched.Real{}, newPlan(t, name, len(nodes), AllPowers|Reshape), 0), d.Heal(ctx)); err != nil {
			t.Fatal(err)
		}
	})
	return d
}

func TestMixedFaultsAllHappenAndHeal(t *testing.T) {
	nodes := []*strictNode{{}, {}, {}, {}}
	d := drive(t, Mixed, nodes...)
	for _, n := range nodes {
		if !n.awake() || n.hosting || !n.equal(Healthy(4)[0].Surroundings) {
			t.Errorf("a node was left %+v", n.Condition)
		}
	}
	var seen []string
	for _, fault := range d.Faults {
		seen = append(seen, strings.Fields(fault.Name)...)
	}
	for _, name := range append(Names()[2:], "+") {
		if !slices.Contains(seen, name) {
			t.Errorf("no fault's name has %q", name)
		}
	}
	if len(d.Crashes) > 0 {
		t.Errorf("kills were taken for crashes: %v", d.Crashes)
	}
}

func TestACrashIsNoted(t *testing.T) {
	if d := drive(t, "freeze", &strictNode{crashAtThaw: true}); len(d.Crashes) != len(d.Faults) {
		t.Errorf("noted %d crashes of %d", len(d.Crashes), len(d.Faults))
	}
}
