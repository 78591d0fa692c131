// Package workload drives a cluster the way that applications do, and records a
// history for package checker. It waits, chooses and starts tasks only through a
// sched.Scheduler, so the same workloads run against processes and in the simulator.
//
// Each workload has a kind of its own, so different ones can share a cluster. The
// same one cannot run there twice.
package workload

import (
	"github.com/kindred-db/kindred/internal/testkit/history"
)

// definition is a workload's part in a run.
type definition struct {
	name history.Workload
	// kind is the kind of every entity that it writes.
	kind string
	// firestore is set if it relies on the promises of that mode.
	firestore bool
	// setup makes the state that clients share, and returns what each does over and over.
	setup func(*run) (step func(*client))
}

var definitions = []definition{
	{history.Register, "Register", false, registers},
	{history.Bank, "Account", false, bank},
	{history.ListAppend, "List", false, listAppend},
	{history.Set, "Element", false, set},
	{history.UniqueIDs, "Ticket", false, uniqueIDs},
	{history.Resend, "Ledger", false, resend},
	{history.Global, "Post", false, global},
	{history.Mirror, "Mirrored", false, mirror},
	{history.Reversal, "Link", false, reversal},
	{history.SilentLeader, "Birth", false, silentLeader},
	{history.Rebirth, RebirthKind, false, rebirth},
	{history.StrongGlobal, "Feed", true, strongGlobal},
	{history.Predicate, "Claim", true, predicate},
}

// Names lists the workloads that a cluster must pass, in classic or in firestore mode.
func Names(firestore bool) []history.Workload {
	var names []history.Workload
	for _, d := range definitions {
		if firestore || !d.firestore {
			names = append(names, d.name)
		}
	}
	return names
}
