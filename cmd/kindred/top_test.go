package main

import (
	"strings"
	"testing"

	"github.com/kindred-db/kindred/internal/opsapi"
)

func TestTopKeepsGroupsAndWaitsApart(t *testing.T) {
	p := newTypist(t)
	p.prints("kindred top --waits", "Calls waiting for locks: 0")
	p.prints("kindred top --waits --json", `{"Waiting":0,"Longest":[]}`)
	p.prints("kindred top --json", "[]")
	p.fails("kindred top --waits --limit 0", "give a number from 1 to 100")
}

func TestWaitsAreListedWithTheirHolders(t *testing.T) {
	holder := opsapi.LockOwner{Transaction: "0a1b2c", Node: opsapi.NodeName{Addr: "n1"}}
	var out strings.Builder
	if err := printAnyWaits(&out, opsapi.LockWaits{}); err != nil || out.Len() > 0 {
		t.Errorf("with no wait it printed %q, %v", out.String(), err)
	}
	err := printAnyWaits(&out, opsapi.LockWaits{Waiting: 7, Unheard: []opsapi.NodeName{{Addr: "n3"}}, Longest: []opsapi.LockWait{
		{Group: "a\x1b", Waiter: opsapi.LockOwner{Node: opsapi.NodeName{Addr: "n2"}}, Writes: true, WaitedSeconds: 1.5, Holder: &holder, HeldSeconds: 12},
		{Group: "b", Waiter: holder, WaitedSeconds: 0.02},
	}})
	const want = `
Calls waiting for locks: 7
Node n3 did not answer, so the waits in its groups are unknown.
GROUP  WAITER                    TO     WAITED  HOLDER                    HELD
a\x1b  plain write at n2         write  1.5s    transaction 0a1b2c at n1  12s
b      transaction 0a1b2c at n1  read   20ms    those ahead in line       -
`
	if err != nil || out.String() != want {
		t.Errorf("got %v and%swant%s", err, out.String(), want)
	}
}
