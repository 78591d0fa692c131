package service

import (
	"context"
	"maps"
	"slices"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/node/service/cover"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/query"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// Statistics are not stored. They are made when asked for, from the counters that replicas keep.

// grouping says what one statistic entity covers.
type grouping uint8

const (
	inTotal grouping = iota
	byKind
	byNamespace
)

// statisticKinds describe a whole database from its default namespace or, if local, the namespace that they are in.
var statisticKinds = map[string]struct {
	by    grouping
	local bool
}{
	"__Stat_Total__": {inTotal, false}, "__Stat_Kind__": {byKind, false}, "__Stat_Namespace__": {byNamespace, false},
	"__Stat_Ns_Total__": {inTotal, true}, "__Stat_Ns_Kind__": {byKind, true},
}

func isStatistic(kind string) bool {
	if !entity.Reserved(kind) {
		return false
	}
	_, is := statisticKinds[kind]
	return is
}

// usageQuestion asks a node what its replicas of some slots have under a prefix.
type usageQuestion struct {
	Prefix []byte      `json:"Prefix"`
	By     grouping    `json:"By"`
	Slots  cover.Slots `json:"Slots"`
}

// usages has an entry for each kind or namespace, or one named "".
type usages map[string]replica.Usage

var usageCall = peer.Method[usageQuestion, usages]{Name: "replica.usage", Lane: peer.Calls}

func (s *Service) serveUsage(ctx context.Context, _ peer.NodeID, q usageQuestion) (usages, error) {
	sums := usages{}
	add := func(p entity.Partition, kind string, slot int, u replica.Usage) {
		name := [...]string{byKind: kind, byNamespace: p.Namespace}[q.By]
		if q.Slots.Has(slot) {
			sums[name] = sums[name].Plus(u)
		}
	}
	return sums, s.readSlots(ctx, txn.Consistency{Eventual: true}, q.Slots, func(*replica.View) error { return s.Replica.Usage(string(q.Prefix), add) })
}

// usage is as current as an eventual query.
func (s *Service) usage(ctx context.Context, prefix string, by grouping) (sums usages, err error) {
	err = s.covering(ctx, raftgroup.Everywhere, func(shares []cover.Share) (peer.NodeID, error) {
		sums = usages{}
		for _, sh := range shares {
			part, err := usageCall.Call(ctx, s.Endpoint, sh.Node, usageQuestion{[]byte(prefix), by, sh.Slots})
			if err != nil {
				return sh.Node, err
			}
			for name, u := range part {
				sums[name] = sums[name].Plus(u)
			}
		}
		return 0, nil
	})
	return sums, err
}

// Google's statistics change once a day, and programs such as Apache Beam read the timestamp of one to ask for others by it.
// Ours are always current, so they take any timestamp that one of them may lately have had.
const (
	statisticsPeriod = int64(time.Minute / time.Microsecond)
	statisticsMemory = int64(time.Hour / time.Microsecond)
)

// statisticsTime returns the timestamp for statistics, given the one that is asked for, or zero. Another node's clock may be ahead.
func statisticsTime(now, asked int64) int64 {
	if asked%statisticsPeriod == 0 && asked >= now-statisticsMemory && asked <= now+statisticsPeriod {
		return asked
	}
	return now - now%statisticsPeriod
}

// statistics returns a store of the entities of one statistic kind in a partition.
func (s *Service) statistics(ctx context.Context, p entity.Partition, kind string, askedTime int64) (kv.Reader, error) {
	store, about, prefix := kv.NewMemory(), statisticKinds[kind], p.Prefix()
	if !about.local {
		if p.Namespace != "" {
			return store, nil
		}
		prefix = entity.DatabasePrefix(p.Project, p.Database)
	}
	sums, err := s.usage(ctx, prefix, about.by)
	if err != nil {
		return nil, err
	}
	if about.by == inTotal && len(sums) == 0 {
		sums[""] = replica.Usage{}
	}
	batch, now := store.NewBatch(), int64(s.Clock.Now())
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		element, properties := describeUsage(about.by, name, sums[name], statisticsTime(now, askedTime))
		encoded, err := entity.EncodeProperties(properties)
		if err != nil {
			return nil, err
		}
		element.Kind = kind
		batch.Set(kv.Entities.Key(string(p.Key(element))), entity.Stored{Version: now, Created: now, Properties: encoded}.Append(nil))
	}
	return store, batch.Commit()
}

func describeUsage(by grouping, name string, u replica.Usage, at int64) (*pb.Key_PathElement, map[string]*pb.Value) {
	properties := map[string]*pb.Value{"timestamp": {ValueType: &pb.Value_TimestampValue{TimestampValue: entity.Timestamp(at)}}}
	for property, n := range map[string]int64{
		"count": u.Entities, "bytes": u.EntityBytes + u.BuiltInBytes + u.CompositeBytes, "entity_bytes": u.EntityBytes,
		"builtin_index_count": u.BuiltInRows, "builtin_index_bytes": u.BuiltInBytes,
		"composite_index_count": u.CompositeRows, "composite_index_bytes": u.CompositeBytes,
	} {
		properties[property] = &pb.Value{ValueType: &pb.Value_IntegerValue{IntegerValue: n}}
	}
	subject := &pb.Value{ValueType: &pb.Value_StringValue{StringValue: name}}
	switch by {
	case inTotal:
		name = "total_entity_usage"
	case byKind:
		properties["kind_name"] = subject
	case byNamespace:
		properties["subject_namespace"] = subject
		if name == "" {
			return &pb.Key_PathElement{IdType: &pb.Key_PathElement_Id{Id: 1}}, properties
		}
	}
	return &pb.Key_PathElement{IdType: &pb.Key_PathElement_Name{Name: name}}, properties
}

func runOnStatistics[Batch any](ctx context.Context, s *Service, j job[Batch]) (batch Batch, stats query.Stats, err error) {
	askedTime, _ := j.RequiredInteger("timestamp")
	store, err := s.statistics(ctx, j.partition, j.Kind(), askedTime)
	if err != nil {
		return batch, stats, err
	}
	return j.Run(ctx, query.Source{Reader: store, EntitiesOnly: true})
}

// findStatistics fills in the answers for the keys of statistics, which a replica has found missing.
func (s *Service) findStatistics(ctx context.Context, keys []entity.Key, all answers) error {
	type source struct {
		entity.Partition
		kind string
	}
	stores := map[source]kv.Reader{}
	for i, key := range keys {
		if all[i].state != missing || !isStatistic(key.Kind()) {
			continue
		}
		from := source{key.Partition(), key.Kind()}
		if stores[from] == nil {
			store, err := s.statistics(ctx, from.Partition, from.kind, 0)
			if err != nil {
				return err
			}
			stores[from] = store
		}
		value, exists, err := stores[from].Get(kv.Entities.Key(string(key)))
		if exists {
			all[i].state = found
			all[i].Stored, err = entity.DecodeStored(value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
