package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	mongoopts "go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/kindred-db/kindred/internal/client/bench"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

const replicaSet = "bench"

func mongoArgs(self *procs.Node, _ []*procs.Node) []string {
	host, port, _ := net.SplitHostPort(self.Addr) // procs made it
	return []string{
		"--replSet", replicaSet, "--dbpath", self.DataDir, "--bind_ip", host, "--port", port,
		// Logging each slow request would slow it further.
		"--nounixsocket", "--quiet", "--slowms", "60000",
	}
}

// mongoDB is one client for the whole set, since the driver chooses the node.
type mongoDB struct {
	client *mongo.Client
	// records takes writes and transactions; the others are its views for reading.
	records, linearizable, anyReplica *mongo.Collection
}

func connectMongo(ctx context.Context, cluster *procs.Cluster) ([]connection, error) {
	if err := initiate(ctx, cluster); err != nil {
		return nil, fmt.Errorf("make the replica set: %w", err)
	}
	// By default a majority write is one that a majority has journalled.
	client, err := mongo.Connect(mongoopts.Client().SetHosts(cluster.Addrs()).SetReplicaSet(replicaSet).
		SetWriteConcern(writeconcern.Majority()).SetMaxPoolSize(256).SetMaxConnecting(16))
	if err != nil {
		return nil, err
	}
	records := client.Database("bench").Collection("records")
	m := mongoDB{
		client:       client,
		records:      records,
		linearizable: records.Clone(mongoopts.Collection().SetReadConcern(readconcern.Linearizable())),
		anyReplica:   records.Clone(mongoopts.Collection().SetReadConcern(readconcern.Local()).SetReadPreference(readpref.Nearest())),
	}
	var indexes []mongo.IndexModel
	for _, field := range []string{"owner", "region", "balance", "updated"} {
		indexes = append(indexes, mongo.IndexModel{Keys: bson.M{field: 1}})
	}
	return []connection{m}, untilReady(ctx, cluster, func(ctx context.Context) error {
		if _, err := records.Indexes().CreateMany(ctx, indexes); err != nil {
			return err
		}
		// Done once every member has joined.
		everyone := mongoopts.Collection().SetWriteConcern(&writeconcern.WriteConcern{W: nodeCount})
		_, err := client.Database("bench").Collection("ready", everyone).InsertOne(ctx, bson.M{})
		return err
	})
}

func initiate(ctx context.Context, cluster *procs.Cluster) error {
	first, err := mongo.Connect(mongoopts.Client().SetHosts(cluster.Addrs()[:1]).SetDirect(true))
	if err != nil {
		return err
	}
	defer mongoDB{client: first}.Close()
	var members bson.A
	for i, addr := range cluster.Addrs() {
		members = append(members, bson.M{"_id": i, "host": addr})
	}
	admin := first.Database("admin")
	return untilReady(ctx, cluster, func(ctx context.Context) error {
		err := admin.RunCommand(ctx, bson.M{"replSetInitiate": bson.M{"_id": replicaSet, "members": members}}).Err()
		if refusal, ok := errors.AsType[mongo.CommandError](err); err != nil && (!ok || refusal.Name != "AlreadyInitialized") {
			return err
		}
		// Left alone, the set would wait ten seconds before its first election.
		return admin.RunCommand(ctx, bson.M{"replSetStepUp": 1}).Err()
	})
}

func (m mongoDB) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	return m.client.Disconnect(ctx)
}

func (m mongoDB) Insert(ctx context.Context, records []bench.Record) error {
	_, err := m.records.InsertMany(ctx, records, mongoopts.InsertMany().SetOrdered(false))
	return err
}

func (m mongoDB) Get(ctx context.Context, id string) (record bench.Record, err error) {
	err = m.linearizable.FindOne(ctx, bson.M{"_id": id}).Decode(&record)
	return record, err
}

func (m mongoDB) Newest(ctx context.Context, limit int) ([]bench.Record, error) {
	return find(ctx, m.anyReplica, bson.M{}, mongoopts.Find().SetSort(bson.M{"updated": -1}).SetLimit(int64(limit)))
}

func find(ctx context.Context, from *mongo.Collection, filter bson.M, how *mongoopts.FindOptionsBuilder) (records []bench.Record, err error) {
	cursor, err := from.Find(ctx, filter, how)
	if err == nil {
		err = cursor.All(ctx, &records)
	}
	return records, err
}

// Update takes three calls: a find, one write of all the records, and the commit.
func (m mongoDB) Update(ctx context.Context, ids []string, change func([]bench.Record)) error {
	// Ending the session aborts a transaction that is still open.
	return asConflict(m.client.UseSession(ctx, func(ctx context.Context) error {
		session := mongo.SessionFromContext(ctx)
		if err := session.StartTransaction(inSnapshot()); err != nil {
			return err
		}
		if err := m.changeByID(ctx, ids, change); err != nil {
			return err
		}
		return session.CommitTransaction(ctx)
	}))
}

func (m mongoDB) Transact(ctx context.Context, ids []string, change func([]bench.Record)) error {
	return m.withTransaction(ctx, func(ctx context.Context) error { return m.changeByID(ctx, ids, change) })
}

func (m mongoDB) TransactOldest(ctx context.Context, due time.Time, change func([]bench.Record)) error {
	return m.withTransaction(ctx, func(ctx context.Context) error {
		records, err := find(ctx, m.records, bson.M{"updated": bson.M{"$lt": due}}, mongoopts.Find().SetSort(bson.M{"updated": 1}).SetLimit(1))
		if err != nil || len(records) == 0 {
			return cmp.Or(err, bench.ErrNoJob)
		}
		return m.change(ctx, records, change)
	})
}

// withTransaction uses the driver's retry loop, which goes on for two minutes.
func (m mongoDB) withTransaction(ctx context.Context, body func(context.Context) error) error {
	return asConflict(m.client.UseSession(ctx, func(ctx context.Context) error {
		_, err := mongo.SessionFromContext(ctx).WithTransaction(ctx, func(ctx context.Context) (any, error) { return nil, body(ctx) }, inSnapshot())
		return err
	}))
}

func inSnapshot() *mongoopts.TransactionOptionsBuilder {
	return mongoopts.Transaction().SetReadConcern(readconcern.Snapshot())
}

func (m mongoDB) changeByID(ctx context.Context, ids []string, change func([]bench.Record)) error {
	records, err := find(ctx, m.records, bson.M{"_id": bson.M{"$in": ids}}, mongoopts.Find())
	if err != nil {
		return err
	}
	if len(records) != len(ids) {
		return fmt.Errorf("found %d records of %d", len(records), len(ids))
	}
	return m.change(ctx, records, change)
}

func (m mongoDB) change(ctx context.Context, records []bench.Record, change func([]bench.Record)) error {
	change(records)
	writes := make([]mongo.WriteModel, len(records))
	for i, r := range records {
		writes[i] = mongo.NewUpdateOneModel().SetFilter(bson.M{"_id": r.ID}).
			SetUpdate(bson.M{"$set": bson.M{"balance": r.Balance, "updated": r.Updated}})
	}
	_, err := m.records.BulkWrite(ctx, writes)
	return err
}

func asConflict(err error) error {
	if labelled, ok := errors.AsType[mongo.LabeledError](err); ok && labelled.HasErrorLabel("TransientTransactionError") {
		return bench.ErrConflict
	}
	return err
}
