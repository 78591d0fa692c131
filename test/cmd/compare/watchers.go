package main

import (
	"bytes"
	"context"
	"errors"
	"strings"

	"github.com/tidwall/gjson"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	mongoopts "go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/kindred-db/kindred/internal/client/bench"
	"github.com/kindred-db/kindred/internal/client/changes"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/model/feed"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

// watch reads the changes to records since some moment, until ctx ends.
// Each comes with the record before and after, of which only the ID is decoded.
type watch func(ctx context.Context, changed func(id string)) error

// watcher returns a watch that starts from now, however often it is run.
type watcher func(ctx context.Context) (watch, error)

// watcherOf readies a store to be watched.
func watcherOf(ctx context.Context, cluster *procs.Cluster, stores []bench.Store) (watcher, error) {
	switch store := stores[0].(type) {
	case datastoreConnection:
		return kindredWatcher(dial.Target{Addr: cluster.Node(0).Addr}), nil
	case etcd:
		for i := range stores {
			stores[i] = bareEtcd{stores[i].(etcd)}
		}
		return store.watcher, nil
	case mongoDB:
		keepImages := bson.D{{Key: "collMod", Value: store.records.Name()}, {Key: "changeStreamPreAndPostImages", Value: bson.M{"enabled": true}}}
		return store.watcher, store.records.Database().RunCommand(ctx, keepImages).Err()
	}
	return nil, errors.New("it has no change feed to compare")
}

func kindredWatcher(node dial.Target) watcher {
	return func(ctx context.Context) (watch, error) {
		req, opened := feed.Request{Filter: feed.Filter{Project: "bench"}}, errors.New("opened")
		if err := changes.Read(ctx, node, req, func(_ []byte, position string) error {
			req.Since = position
			return opened
		}); !errors.Is(err, opened) {
			return nil, err
		}
		return func(ctx context.Context, changed func(string)) error {
			return changes.Read(ctx, node, req, func(lines []byte, _ string) error {
				for line := range bytes.Lines(lines) {
					for _, id := range gjson.GetBytes(line, "changes.#.key.path.0.name").Array() {
						changed(id.Str)
					}
				}
				return nil
			})
		}, nil
	}
}

// bareEtcd keeps no index entries, which a watch would have to read past.
type bareEtcd struct{ etcd }

func (e bareEtcd) Insert(ctx context.Context, records []bench.Record) error {
	puts := make([]clientv3.Op, len(records))
	for i, r := range records {
		puts[i] = putRecord(r)
	}
	return e.writeIf(ctx, nil, puts)
}

// Update checks no revision, since no two of this benchmark's writers share a record.
func (e bareEtcd) Update(ctx context.Context, ids []string, change func([]bench.Record)) (err error) {
	records := make([]bench.Record, len(ids))
	for i, id := range ids {
		if records[i], err = e.Get(ctx, id); err != nil {
			return err
		}
	}
	change(records)
	return e.Insert(ctx, records)
}

func (e etcd) watcher(ctx context.Context) (watch, error) {
	now, err := e.client.Get(ctx, "ready")
	return func(ctx context.Context, changed func(string)) error {
		for resp := range e.client.Watch(ctx, recordKey(""), clientv3.WithPrefix(), clientv3.WithPrevKV(), clientv3.WithRev(now.Header.Revision+1)) {
			if err := resp.Err(); err != nil {
				return err
			}
			for _, event := range resp.Events {
				changed(strings.TrimPrefix(string(event.Kv.Key), recordKey("")))
			}
		}
		return ctx.Err()
	}, err
}

func (m mongoDB) watcher(ctx context.Context) (watch, error) {
	now, err := m.records.Watch(ctx, mongo.Pipeline{})
	if err != nil {
		return nil, err
	}
	how := mongoopts.ChangeStream().SetResumeAfter(now.ResumeToken()).SetBatchSize(10_000).
		SetFullDocument(mongoopts.Required).SetFullDocumentBeforeChange(mongoopts.Required)
	return func(ctx context.Context, changed func(string)) error {
		stream, err := m.records.Watch(ctx, mongo.Pipeline{}, how)
		if err != nil {
			return err
		}
		defer stream.Close(ctx)
		for stream.Next(ctx) {
			changed(stream.Current.Lookup("documentKey", "_id").StringValue())
		}
		return stream.Err()
	}, now.Close(ctx)
}
