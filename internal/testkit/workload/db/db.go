// Package db is the little of Datastore that workloads use, reached either through
// Google's client or by calling a server directly.
//
// Nothing here resends a call. Every error has a fault.Kind, and a call whose reply
// never came is Unknown, Deadline or Canceled: any other kind is a node's own word,
// to which checkers hold it.
package db

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/datastore"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/testkit/history"
)

// Project holds all that workloads write.
const Project = "workload"

// An entity's values are spread over two properties, so that a torn one shows.
const (
	tagProperty  = "tag"
	headProperty = "head"
	tailProperty = "tail"
)

// ExpiryProperty is the one for a TTL policy to name.
const ExpiryProperty = "expires"

// expiry is zero unless an entity's tag calls for one. No fault moves a clock near either time.
func expiry(e history.Entity) time.Time {
	switch e.Tag {
	case history.Expired:
		return time.Unix(e.Value(0), 0)
	case history.Renewed:
		return time.Date(2200, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	return time.Time{}
}

// Reader reads through the given node.
type Reader interface {
	// Get is a strong read. It returns one entity for each key, in order.
	Get(ctx context.Context, node int, keys []string) ([]history.Entity, error)
	Query(ctx context.Context, node int, q Query) ([]history.Entity, error)
}

// DB is a cluster whose nodes are numbered from zero. It is safe for concurrent use.
type DB interface {
	Reader
	// Write commits with no transaction, and returns the keys that were allocated.
	Write(ctx context.Context, node int, mutations []Mutation) ([]string, error)
	// Allocate completes keys.
	Allocate(ctx context.Context, node int, keys []string) ([]string, error)
	Begin(ctx context.Context, node int, readOnly bool) (Txn, error)
}

// Txn is a transaction, each of whose calls may go to a different node.
type Txn interface {
	Reader
	// Buffer adds to what Commit sends.
	Buffer(mutations []Mutation) error
	// Commit may be followed by another Commit or a Rollback if it fails. With
	// loseReply that is so even if it succeeds: the client never learns what the caller does.
	Commit(ctx context.Context, node int, loseReply bool) (Receipt, error)
	Rollback(ctx context.Context, node int) error
}

// Query selects entities of one kind. With neither Ancestor nor Tag it returns them
// all, from the index of their first value.
type Query struct {
	Kind     string
	Ancestor string
	Tag      string
	Eventual bool
}

// Verb is what a Mutation does.
type Verb int

// The verbs.
const (
	// Put writes the entity, or deletes it if it has no values.
	Put Verb = iota
	// Insert writes an entity that must not exist.
	Insert
	// Increment adds the entity's first value to the stored one, by a transform.
	Increment
)

// Mutation is one change.
type Mutation struct {
	Verb Verb
	history.Entity
}

// Receipt is the reply to a commit.
type Receipt struct {
	// Allocated lists the keys that were given IDs.
	Allocated []string
	// Summary is equal for two replies only if their keys, versions and transforms are.
	Summary string
}

func receiptOf(reply *pb.CommitResponse) Receipt {
	var r Receipt
	var parts []string
	for _, result := range reply.GetMutationResults() {
		part := fmt.Sprintf("version %d", result.GetVersion())
		if result.GetKey() != nil {
			key := keyFromProto(result.GetKey())
			r.Allocated = append(r.Allocated, key)
			part += " of " + key
		}
		for _, value := range result.GetTransformResults() {
			part += fmt.Sprintf(" now %d", value.GetIntegerValue())
		}
		parts = append(parts, part)
	}
	r.Summary = strings.Join(parts, ", ")
	return r
}

func parseKey(path string) *datastore.Key {
	var key *datastore.Key
	for path != "" {
		key = &datastore.Key{Parent: key}
		key.Kind, path, _ = strings.Cut(path, "/")
		key.Name, path, _ = strings.Cut(path, "/")
		if digits, numeric := strings.CutPrefix(key.Name, "#"); numeric {
			key.Name = ""
			key.ID, _ = strconv.ParseInt(digits, 10, 64) // Only formatKey writes a #.
		}
	}
	return key
}

func formatKey(key *datastore.Key) string {
	path := key.Kind + "/" + key.Name
	if key.ID != 0 {
		path += "#" + strconv.FormatInt(key.ID, 10)
	}
	if key.Parent != nil {
		return formatKey(key.Parent) + "/" + path
	}
	return path
}

func keyFromProto(wire *pb.Key) string {
	key := &datastore.Key{}
	for i, element := range wire.GetPath() {
		if i > 0 {
			key = &datastore.Key{Parent: key}
		}
		key.Kind, key.Name, key.ID = element.GetKind(), element.GetName(), element.GetId()
	}
	return formatKey(key)
}

func each[From, To any](from []From, convert func(From) To) []To {
	to := make([]To, len(from))
	for i, f := range from {
		to[i] = convert(f)
	}
	return to
}
