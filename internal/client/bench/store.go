// Package bench holds the benchmark's workloads, written once for any store that
// can keep a record, and the driver for Kindred.
package bench

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"
)

// ErrConflict is a transaction that lost to another, and wrote nothing.
var ErrConflict = errors.New("the transaction conflicted")

// Store is one connection to the system being measured. It is used concurrently.
// Every write is durable on a majority when it returns.
type Store interface {
	// Insert writes records that do not exist yet. It need not be atomic.
	Insert(ctx context.Context, records []Record) error
	// Get is a linearizable read of a record that exists.
	Get(ctx context.Context, id string) (Record, error)
	// Newest returns the last records updated, newest first, from any replica.
	// A store that has no queries returns errors.ErrUnsupported.
	Newest(ctx context.Context, limit int) ([]Record, error)
	// Update reads records, in any order, and writes back the Balance and Updated
	// that change gives them, in one transaction. It makes one attempt.
	Update(ctx context.Context, ids []string, change func([]Record)) error
}

// Record has four indexed properties and a body that is not indexed.
type Record struct {
	ID      string    `datastore:"-" bson:"_id"`
	Owner   string    `datastore:"owner" bson:"owner"`
	Region  string    `datastore:"region" bson:"region"`
	Balance int64     `datastore:"balance" bson:"balance"`
	Updated time.Time `datastore:"updated" bson:"updated"`
	Body    []byte    `datastore:"body,noindex" bson:"body"`
}

const bodySize = 200

// recordID scatters record numbers, so that no store gains from keys in order.
// The multiplier is odd, so no two numbers share an ID.
func recordID(number uint64) string { return fmt.Sprintf("%016x", number*0x9e3779b97f4a7c15) }

func openingBalance(number uint64) int64 { return int64(1000 + number*7919%100_000) }

// NewRecord returns the record of a number, as workloads insert it.
func NewRecord(number uint64) Record { return newRecord(number, bodySize) }

// newRecord's body is random, so that no store gains from compression.
func newRecord(number uint64, size int) Record {
	body := make([]byte, 0, size)
	for len(body) < size {
		body = binary.LittleEndian.AppendUint64(body, rand.Uint64())
	}
	return Record{
		ID:      recordID(number),
		Owner:   "owner-" + strconv.Itoa(rand.IntN(10_000)),
		Region:  "region-" + strconv.Itoa(rand.IntN(20)),
		Balance: openingBalance(number),
		Updated: time.Now(),
		Body:    body,
	}
}
