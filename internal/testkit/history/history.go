// Package history is the record of a run under faults: what clients asked, what
// they were told, and when. Workloads write it and checkers judge it.
package history

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Workload names what the clients did, and so which checker applies.
type Workload string

// The workloads.
const (
	Register     Workload = "register"
	Bank         Workload = "bank"
	ListAppend   Workload = "append"
	Set          Workload = "set"
	UniqueIDs    Workload = "ids"
	Resend       Workload = "resend"
	Global       Workload = "global"
	Mirror       Workload = "mirror"
	Reversal     Workload = "reversal"
	SilentLeader Workload = "silent-leader"
	Rebirth      Workload = "rebirth"
	StrongGlobal Workload = "strong-global"
	Predicate    Workload = "predicate"
)

// Kind says what an operation did.
type Kind string

// The kinds of operation.
const (
	// Read is a strong read of one entity group or, in Firestore mode, of any keys.
	Read Kind = "read"
	// Write is one sending of a commit with no transaction.
	Write Kind = "write"
	// Txn is a read-write transaction.
	Txn Kind = "txn"
	// Snapshot is a read-only transaction.
	Snapshot Kind = "snapshot"
	// Query is a global query.
	Query Kind = "query"
	// Allocate asks for IDs. Its Writes hold the keys given, with no values.
	Allocate Kind = "allocate"
	// Follow is one connection of a consumer of the change feed.
	Follow Kind = "follow"
	// Progress is a node's proof, after healing, that it can commit.
	Progress Kind = "progress"
	// FinalScan is all that one node's own replica holds after healing.
	FinalScan Kind = "final-scan"
	// FinalRead is a strong read, after the scans, of every key ever written or scanned.
	FinalRead Kind = "final-read"
	// FinalFollow is a Follow, after the final read, that succeeds by catching up.
	FinalFollow Kind = "final-follow"
)

// IsFinal reports whether operations of this kind come after healing.
func (k Kind) IsFinal() bool {
	return k == Progress || k == FinalScan || k == FinalRead || k == FinalFollow
}

// Outcome is what the client knows of an operation's effect.
type Outcome string

// The outcomes.
const (
	// OK means that it took effect between its invocation and its completion.
	OK Outcome = "ok"
	// Failed means that it wrote nothing, and never will.
	Failed Outcome = "failed"
	// Unknown means that it may take effect at any time after its invocation.
	Unknown Outcome = "unknown"
)

// Entity is an entity as workloads see it.
type Entity struct {
	// Key is a path such as "Shelf/a/Item/#12", where # marks a numeric ID. It ends
	// in a slash while it waits for an ID.
	Key string `json:"key"`
	// Tag is what queries select by.
	Tag string `json:"tag,omitempty"`
	// Values is empty exactly when the entity is absent.
	Values []int64 `json:"values,omitempty"`
}

// A TTL policy may delete an entity with the tag Expired at any time, and never one with the tag Renewed.
const (
	Expired = "expired"
	Renewed = "renewed"
)

// HasExpired reports whether the entity is due for deletion.
func (e Entity) HasExpired() bool { return e.Tag == Expired }

// Exists reports whether the entity is there.
func (e Entity) Exists() bool { return len(e.Values) > 0 }

// Value is the value at index i, or zero if there is none.
func (e Entity) Value(i int) int64 {
	if i >= len(e.Values) {
		return 0
	}
	return e.Values[i]
}

// Equal reports whether two entities are the same in every part.
func (e Entity) Equal(other Entity) bool {
	return e.Key == other.Key && e.Tag == other.Tag && slices.Equal(e.Values, other.Values)
}

func (e Entity) String() string {
	if e.Tag != "" {
		return fmt.Sprintf("%s(%s)=%v", e.Key, e.Tag, e.Values)
	}
	return fmt.Sprintf("%s=%v", e.Key, e.Values)
}

// Op is one operation by one client.
type Op struct {
	Client int  `json:"client"`
	Node   int  `json:"node"`
	Kind   Kind `json:"kind"`
	// Invoke and Complete count from the start of the run. No two are equal.
	Invoke   time.Duration `json:"invoke"`
	Complete time.Duration `json:"complete"`
	Outcome  Outcome       `json:"outcome"`
	// Error is the gRPC code's name, a colon and the message.
	Error string `json:"error,omitempty"`
	// Tag is what a query selected by.
	Tag string `json:"tag,omitempty"`
	// Reads holds what was read, even by a transaction that then failed.
	Reads []Entity `json:"reads,omitempty"`
	// Writes holds the changes asked for, in the workload's own terms: whole
	// entities, appended elements or amounts added.
	Writes []Entity `json:"writes,omitempty"`
	// Attempts lists a transaction's calls to commit and roll back, if it made more than one.
	Attempts []Attempt `json:"attempts,omitempty"`
	// Lines holds what a consumer was sent, even if it then failed. Afresh says that it began with no position.
	Lines  []Line `json:"lines,omitempty"`
	Afresh bool   `json:"afresh,omitempty"`
}

// Line is a line of the change feed.
type Line struct {
	Time    int64    `json:"time"`
	Initial bool     `json:"initial,omitempty"`
	More    bool     `json:"more,omitempty"`
	Changes []Change `json:"changes,omitempty"`
}

// Change is an entity before and after a commit.
type Change struct {
	Old Entity `json:"old"`
	New Entity `json:"new"`
}

// Attempt is one call that tried to end a transaction.
type Attempt struct {
	Rollback bool `json:"rollback,omitempty"`
	Node     int  `json:"node"`
	// Outcome is what the reply said of the transaction, so a successful rollback is Failed.
	Outcome Outcome `json:"outcome"`
	// Reply is the error, or a summary of the results.
	Reply string `json:"reply,omitempty"`
}

// String describes the operation in one line of bounded length.
func (op Op) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%.6fs to %.6fs, client %d, %s: %s %s", op.Invoke.Seconds(), op.Complete.Seconds(), op.Client, NodeName(op.Node), op.Kind, op.Outcome)
	if op.Tag != "" {
		fmt.Fprintf(&b, ", by tag %s", op.Tag)
	}
	list := func(verb string, entities []Entity) {
		const most = 24
		if len(entities) > 0 {
			fmt.Fprintf(&b, ", %s %v", verb, entities[:min(most, len(entities))])
		}
		if len(entities) > most {
			fmt.Fprintf(&b, " and %d more", len(entities)-most)
		}
	}
	list("reads", op.Reads)
	list("writes", op.Writes)
	if n := len(op.Lines); n > 0 {
		fmt.Fprintf(&b, ", %d lines of times %d to %d", n, op.Lines[0].Time, op.Lines[n-1].Time)
	}
	for _, a := range op.Attempts {
		call := "commit"
		if a.Rollback {
			call = "rollback"
		}
		fmt.Fprintf(&b, "; %s at %s: %s", call, NodeName(a.Node), a.Reply)
	}
	if op.Error != "" && len(op.Attempts) == 0 {
		fmt.Fprintf(&b, "; %s", op.Error)
	}
	return b.String()
}

// NodeName is how people know the node with the given index.
func NodeName(node int) string { return fmt.Sprintf("n%d", node+1) }

// Fault is a stretch of time during which something was wrong on purpose.
type Fault struct {
	Name   string        `json:"name"`
	Detail string        `json:"detail"`
	Start  time.Duration `json:"start"`
	End    time.Duration `json:"end"`
}

// Lag says for how long a node's replica had been missing an acknowledged write.
type Lag struct {
	Node   int           `json:"node"`
	At     time.Duration `json:"at"`
	Behind time.Duration `json:"behind"`
}

// History is one run.
type History struct {
	Workload Workload `json:"workload"`
	Nodes    int      `json:"nodes"`
	// Setting describes the cluster and its faults, for people.
	Setting string `json:"setting,omitempty"`
	// Crashes describes each node that ended without being told to.
	Crashes []string `json:"crashes,omitempty"`
	Faults  []Fault  `json:"faults,omitempty"`
	Lags    []Lag    `json:"lags,omitempty"`
	// Ops is in order of completion.
	Ops []Op `json:"-"`
}
