package txn

import (
	"context"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

const (
	// maxReads bounds the entities and the queries that one transaction may read in Firestore mode.
	maxReads = 100_000
	// maxReadBytes bounds the memory that all of a node's read sets take.
	maxReadBytes = 128 << 20
	// An entry of a read set takes about this much beyond its key or its request.
	entityOverhead, queryOverhead = 96, 2 << 10
)

var (
	errTooManyReads = dberr.New(dberr.Invalid, "a transaction may read at most %d entities by key, and run as many queries", maxReads)
	errReadsFull    = dberr.New(dberr.Exhausted, "this node's open transactions have read too much to remember; commit or roll back the ones that are done")
)

// Recheck runs a transaction's query again as told, and reports whether its result is the same.
type Recheck func(ctx context.Context, how Consistency) (same bool, err error)

// readSet is what must not have changed for a transaction to commit: whole
// groups in classic mode, and entities and query results in Firestore mode.
type readSet struct {
	groups   []entity.Key
	entities []replica.Read
	seen     map[entity.Key]struct{}
	queries  queryReads
	deferred deferredReads
	bytes    int64
}

// Rules are those of the mode in which the transaction began. It keeps them to
// its end, which is safe beside transactions of the other mode.
func (t *Transaction) Rules() placement.Rules { return t.rules }

func (r *readSet) addGroups(groups []entity.Key, limit int) error {
	read := r.groups
	for _, group := range groups {
		if !slices.Contains(read, group) {
			read = append(read, group)
			if len(read) > limit {
				return errTooManyGroups
			}
		}
	}
	r.groups = read
	return nil
}

// note adds to the read set of a transaction whose conflicts are per entity.
func (t *Transaction) note(bytes int, add func(*readSet)) error {
	if !t.rules.PerEntity || t.ReadOnly {
		return nil
	}
	return t.remember(bytes, add)
}

// remember adds to the read set, within its bounds.
func (t *Transaction) remember(bytes int, add func(*readSet)) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.phase != phaseOpen:
		return t.errNotOpenLocked() // A commit has gone ahead without this read.
	case len(t.reads.entities) >= maxReads || len(t.reads.queries.rechecks) >= maxReads:
		return errTooManyReads
	case t.nodeReadBytes.Load()+int64(bytes) > maxReadBytes:
		return errReadsFull
	}
	t.reads.bytes += int64(bytes)
	t.nodeReadBytes.Add(int64(bytes))
	add(&t.reads)
	return nil
}

func (t *Transaction) dropReadsLocked() {
	if t.reads.bytes > 0 {
		t.nodeReadBytes.Add(-t.reads.bytes)
	}
	t.reads = readSet{}
	if t.claimant != nil {
		t.claims.close(t.claimant)
	}
}

func sizeOf(reads []replica.Read) (bytes int) {
	for _, read := range reads {
		bytes += len(read.Key) + entityOverhead
	}
	return bytes
}

// SawEntities records the versions that a lookup has read.
func (t *Transaction) SawEntities(reads []replica.Read) error {
	return t.note(sizeOf(reads), func(r *readSet) {
		if r.seen == nil {
			r.seen = map[entity.Key]struct{}{}
		}
		for _, read := range reads {
			if _, again := r.seen[read.Key]; !again {
				r.seen[read.Key], r.entities = struct{}{}, append(r.entities, read)
			}
		}
	})
}

// SawQuery records a result that a query is about to return. The recheck keeps a request of that size.
// group is the one that the query is confined to, if any.
func (t *Transaction) SawQuery(requestBytes int, group entity.Key, recheck Recheck, instant Instant) error {
	return t.note(4*requestBytes+queryOverhead, func(r *readSet) {
		r.queries.rechecks, r.queries.instant = append(r.queries.rechecks, recheck), instant
		if group != "" {
			r.queries.groups = append(r.queries.groups, group)
		}
	})
}

// About decisionGroups groups of this kind in each partition share the recording of decisions.
const decisionKind, decisionGroups = "__decision__", 1024

// decisionGroup is a participant that has no entity. A transaction with queries
// prepares it last, once they have been checked at the commit time; until then
// recovery, or an older rival, can still abort the transaction there.
//
// It is in the anchor's slot, so that the commit needs no node that it would not need anyway.
func (m *commit) decisionGroup(layout raftgroup.Layout) entity.Key {
	anchor := m.parts[0].group
	slot, first := layout.Index(raftgroup.ID(anchor)), decisionGroupIn(anchor.Partition(), m.owner.ID)
	prefix := []byte(anchor.Partition().Prefix())
	for id := first.ID(); ; id++ {
		if group := entity.Key(entity.AppendElement(prefix, decisionKind, id, "")); layout.Index(raftgroup.ID(group)) == slot {
			return group
		}
	}
}

func decisionGroupIn(p entity.Partition, id replica.CommitID) entity.Key {
	return p.Key(&pb.Key_PathElement{Kind: decisionKind, IdType: &pb.Key_PathElement_Id{Id: 1 + int64(id.Nonce%decisionGroups)}})
}
