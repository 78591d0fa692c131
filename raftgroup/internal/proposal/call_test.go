package proposal

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

func callOf(n int) (*Call, []*Proposal) {
	all := make([]*Proposal, n)
	for i := range all {
		all[i] = new(Proposal)
	}
	return &Call{Proposals: all}, all
}

func TestCallKeepsAFewProposalsUnderWay(t *testing.T) {
	c, all := callOf(5)
	if begun := slices.Collect(c.Next(Window{Proposals: 3}, nil)); !slices.Equal(begun, all[:3]) {
		t.Fatalf("%d began", len(begun))
	}
	if !c.Ended(all[1]) || c.Ended(all[0]) {
		t.Error("two ends in one round did not ask for just one advance")
	}
	if begun := slices.Collect(c.Next(Window{Proposals: 3}, nil)); !slices.Equal(begun, all[3:]) {
		t.Fatalf("%d more began", len(begun))
	}
	for _, p := range all[2:] {
		if c.Done() || c.Ended(p) {
			t.Error("the call is done too soon, or asks to advance with nothing left")
		}
	}
	if !c.Done() {
		t.Error("the call is not done")
	}
}

func TestCallKeepsAFewBytesUnderWayAndALargerCommandGoesAlone(t *testing.T) {
	c, all := callOf(5)
	for i, size := range []int{4, 6, 1, 30, 1} {
		all[i].Command = make([]byte, size)
	}
	for _, want := range [][]*Proposal{all[:2], all[2:3], all[3:4], all[4:]} {
		if begun := slices.Collect(c.Next(Window{Proposals: 5, Bytes: 10}, nil)); !slices.Equal(begun, want) {
			t.Fatalf("%d began, want %d", len(begun), len(want))
		}
		for _, p := range want {
			c.Ended(p)
		}
	}
}

func TestWhatOneFailureMeansForTheRestOfACall(t *testing.T) {
	for _, c := range []struct {
		failure           error
		goesOn, impatient bool
	}{{ErrOutOfTurns, true, false}, {seating.ErrUnreachable, true, true}, {context.Canceled, false, false}} {
		call, all := callOf(2)
		_ = slices.Collect(call.Next(Window{Proposals: 1}, nil))
		all[0].Err = c.failure
		call.Ended(all[0])
		goesOn := len(slices.Collect(call.Next(Window{Proposals: 1}, nil))) == 1
		if next := all[1]; goesOn != c.goesOn || next.impatient != c.impatient || errors.Is(next.Err, c.failure) == goesOn || call.Done() == goesOn {
			t.Errorf("after %v the next is %+v", c.failure, next)
		}
	}
}
