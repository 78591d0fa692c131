package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/client/bench"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

func etcdArgs(self *procs.Node, all []*procs.Node) []string {
	var members []string
	for _, n := range all {
		members = append(members, n.Name+"=http://"+n.PeerAddr)
	}
	return []string{
		"--name", self.Name, "--data-dir", self.DataDir, "--initial-cluster", strings.Join(members, ","),
		"--listen-client-urls", "http://" + self.Addr, "--advertise-client-urls", "http://" + self.Addr,
		"--listen-peer-urls", "http://" + self.PeerAddr, "--initial-advertise-peer-urls", "http://" + self.PeerAddr,
		"--max-txn-ops", "1024", "--quota-backend-bytes", "8589934592",
		// Logging each slow request would slow it further.
		"--logger", "zap", "--log-level", "error",
	}
}

// etcd keeps a record under one key, and each of its four index entries under another.
type etcd struct{ client *clientv3.Client }

func connectEtcd(ctx context.Context, cluster *procs.Cluster) (connections []connection, _ error) {
	for _, addr := range cluster.Addrs() {
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{addr}, Logger: zap.NewNop()})
		if err != nil {
			return connections, err
		}
		connections = append(connections, etcd{client})
		err = untilReady(ctx, cluster, func(ctx context.Context) error {
			_, err := client.Get(ctx, "ready")
			return err
		})
		if err != nil {
			return connections, err
		}
	}
	return connections, nil
}

func (e etcd) Close() error { return e.client.Close() }

func recordKey(id string) string { return "r/" + id }

func ordered(n int64) string { return string(binary.BigEndian.AppendUint64(nil, uint64(n)^1<<63)) }

const byUpdated = "u/"

func updatedKey(at time.Time) string { return byUpdated + ordered(at.UnixMicro()) }

func indexKeys(r bench.Record) [4]string {
	return [4]string{
		"o/" + r.Owner + "/" + r.ID,
		"g/" + r.Region + "/" + r.ID,
		"b/" + ordered(r.Balance) + r.ID,
		updatedKey(r.Updated) + r.ID,
	}
}

func putRecord(r bench.Record) clientv3.Op {
	b := wire.AppendBytes(wire.AppendBytes(make([]byte, 0, 256), r.Owner), r.Region)
	b = wire.AppendUint(wire.AppendUint(b, r.Balance), r.Updated.UnixMicro())
	return clientv3.OpPut(recordKey(r.ID), string(append(b, r.Body...)))
}

// readRecord returns the record that a get found, and its revision.
func readRecord(id string, got *clientv3.GetResponse) (bench.Record, int64, error) {
	if len(got.Kvs) != 1 {
		return bench.Record{}, 0, fmt.Errorf("record %s is missing", id)
	}
	record, err := decodeRecord(id, got.Kvs[0].Value)
	return record, got.Kvs[0].ModRevision, err
}

func decodeRecord(id string, value []byte) (bench.Record, error) {
	r := wire.NewReader(value)
	record := bench.Record{ID: id, Owner: r.Text(), Region: r.Text(), Balance: r.Int(), Updated: time.UnixMicro(r.Int()), Body: r.Rest()}
	return record, r.Done()
}

func (e etcd) Insert(ctx context.Context, records []bench.Record) error {
	ops := make([]clientv3.Op, 0, 5*len(records))
	for _, r := range records {
		ops = append(ops, putRecord(r))
		for _, key := range indexKeys(r) {
			ops = append(ops, clientv3.OpPut(key, ""))
		}
	}
	_, err := e.client.Txn(ctx).Then(ops...).Commit()
	return err
}

func (e etcd) Get(ctx context.Context, id string) (bench.Record, error) {
	got, err := e.client.Get(ctx, recordKey(id))
	if err != nil {
		return bench.Record{}, err
	}
	record, _, err := readRecord(id, got)
	return record, err
}

func (etcd) Newest(context.Context, int) ([]bench.Record, error) { return nil, errors.ErrUnsupported }

// Update takes two calls: one reads, and one writes if the revisions still stand.
func (e etcd) Update(ctx context.Context, ids []string, change func([]bench.Record)) error {
	gets := make([]clientv3.Op, len(ids))
	for i, id := range ids {
		gets[i] = clientv3.OpGet(recordKey(id))
	}
	read, err := e.client.Txn(ctx).Then(gets...).Commit()
	if err != nil {
		return err
	}
	before, unchanged := make([]bench.Record, len(ids)), make([]clientv3.Cmp, len(ids))
	for i, id := range ids {
		var revision int64
		if before[i], revision, err = readRecord(id, (*clientv3.GetResponse)(read.Responses[i].GetResponseRange())); err != nil {
			return err
		}
		unchanged[i] = clientv3.Compare(clientv3.ModRevision(recordKey(id)), "=", revision)
	}
	return e.writeIf(ctx, unchanged, rewrite(before, change))
}

func (e etcd) writeIf(ctx context.Context, unchanged []clientv3.Cmp, writes []clientv3.Op) error {
	written, err := e.client.Txn(ctx).If(unchanged...).Then(writes...).Commit()
	if err == nil && !written.Succeeded {
		return bench.ErrConflict
	}
	return err
}

// rewrite returns the writes that change some records and their index entries.
func rewrite(before []bench.Record, change func([]bench.Record)) (writes []clientv3.Op) {
	after := slices.Clone(before)
	change(after)
	for i, r := range after {
		writes = append(writes, putRecord(r))
		old := indexKeys(before[i])
		for j, key := range indexKeys(r) {
			if key != old[j] {
				writes = append(writes, clientv3.OpDelete(old[j]), clientv3.OpPut(key, ""))
			}
		}
	}
	return writes
}

// Transact uses the client's STM, which never gives up. A write that loses brings back the new values, so a retry is one call.
func (e etcd) Transact(ctx context.Context, ids []string, change func([]bench.Record)) error {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = recordKey(id)
	}
	_, err := concurrency.NewSTM(e.client, func(stm concurrency.STM) (err error) {
		before := make([]bench.Record, len(ids))
		for i, id := range ids {
			if before[i], err = decodeRecord(id, []byte(stm.Get(keys[i]))); err != nil {
				return err
			}
		}
		for _, op := range rewrite(before, change) {
			if op.IsDelete() {
				stm.Del(string(op.KeyBytes()))
			} else {
				stm.Put(string(op.KeyBytes()), string(op.ValueBytes()))
			}
		}
		return nil
	}, concurrency.WithAbortContext(ctx), concurrency.WithIsolation(concurrency.Serializable), concurrency.WithPrefetch(keys...))
	return err
}

// TransactOldest retries as the STM does, which cannot itself read a range.
func (e etcd) TransactOldest(ctx context.Context, due time.Time, change func([]bench.Record)) error {
	for {
		if err := e.updateOldest(ctx, due, change); !errors.Is(err, bench.ErrConflict) {
			return err
		}
	}
}

func (e etcd) updateOldest(ctx context.Context, due time.Time, change func([]bench.Record)) error {
	end := updatedKey(due)
	first, err := e.client.Get(ctx, byUpdated, clientv3.WithRange(end), clientv3.WithLimit(1))
	if err != nil || len(first.Kvs) == 0 {
		return cmp.Or(err, bench.ErrNoJob)
	}
	id := string(first.Kvs[0].Key[len(end):])
	got, err := e.client.Get(ctx, recordKey(id))
	if err != nil {
		return err
	}
	record, revision, err := readRecord(id, got)
	if err != nil || revision > first.Header.Revision {
		return cmp.Or(err, bench.ErrConflict)
	}
	return e.writeIf(ctx, []clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(recordKey(id)), "=", revision)}, rewrite([]bench.Record{record}, change))
}
