package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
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

func indexKeys(r bench.Record) [4]string {
	ordered := func(n int64) string { return string(binary.BigEndian.AppendUint64(nil, uint64(n)^1<<63)) }
	return [4]string{
		"o/" + r.Owner + "/" + r.ID,
		"g/" + r.Region + "/" + r.ID,
		"b/" + ordered(r.Balance) + r.ID,
		"u/" + ordered(r.Updated.UnixMicro()) + r.ID,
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
	r := wire.NewReader(got.Kvs[0].Value)
	record := bench.Record{ID: id, Owner: r.Text(), Region: r.Text(), Balance: r.Int(), Updated: time.UnixMicro(r.Int()), Body: r.Rest()}
	return record, got.Kvs[0].ModRevision, r.Done()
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
	after := slices.Clone(before)
	change(after)
	var writes []clientv3.Op
	for i, r := range after {
		writes = append(writes, putRecord(r))
		old := indexKeys(before[i])
		for j, key := range indexKeys(r) {
			if key != old[j] {
				writes = append(writes, clientv3.OpDelete(old[j]), clientv3.OpPut(key, ""))
			}
		}
	}
	written, err := e.client.Txn(ctx).If(unchanged...).Then(writes...).Commit()
	if err == nil && !written.Succeeded {
		return bench.ErrConflict
	}
	return err
}
