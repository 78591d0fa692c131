package server_test

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"cloud.google.com/go/datastore"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/client/proxy"
	"github.com/kindred-db/kindred/internal/devcluster"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/internal/testkit/crashdisk"
)

// smallDisk is a disk of 1,000 MiB that can lose power.
type smallDisk struct {
	vfs.FS
	memory  *crashdisk.Disk
	freeMiB atomic.Uint64
	// full fails writes, as when space runs out between two looks.
	full atomic.Bool
}

func newSmallDisk() *smallDisk {
	d := &smallDisk{memory: crashdisk.New()}
	d.freeMiB.Store(1000)
	d.FS = errorfs.Wrap(d.memory, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if d.full.Load() && (op.Kind == errorfs.OpFileWrite || op.Kind == errorfs.OpFileWriteAt || op.Kind == errorfs.OpCreate) {
			return syscall.ENOSPC
		}
		return nil
	}))
	return d
}

func (d *smallDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: d.freeMiB.Load() << 20, TotalBytes: 1000 << 20}, nil
}

func openOn(fs vfs.FS) *kv.Pebble {
	return must(kv.OpenPebble("/data", kv.PebbleOptions{FS: fs, CacheSize: 1 << 20, Logger: slog.New(slog.DiscardHandler)}))
}

// startOn starts a cluster with a node on each disk, and returns a client of its first.
func startOn(t *testing.T, disks ...vfs.FS) (*devcluster.Cluster, *datastore.Client) {
	engines := map[int]kv.Engine{}
	for i, disk := range disks {
		engines[i] = openOn(disk)
	}
	cluster := must(devcluster.Start(t.Context(), devcluster.Config{Nodes: len(disks), Engines: engines}))
	client := must(dial.Client(t.Context(), cluster.Addr(0), "p"))
	t.Cleanup(func() { must(0, errors.Join(client.Close(), cluster.Close())) })
	return cluster, client
}

func refused(err error) error {
	if status.Code(err) != codes.ResourceExhausted || !strings.Contains(err.Error(), "disk space") {
		return fmt.Errorf("not a refusal for lack of space: %w", err)
	}
	return nil
}

func untilHealthy(t *testing.T, cluster *devcluster.Cluster) {
	t.Helper()
	eventually(t, "the cluster is healthy", func() error {
		if s := must(cluster.Node(0).Monitor.Status(t.Context())); !s.Healthy {
			return fmt.Errorf("%q", s.Problems)
		}
		return nil
	})
}

func TestANodeWhoseDiskIsFullStandsDownAndCatchesUp(t *testing.T) {
	t.Parallel()
	disk, ctx := newSmallDisk(), t.Context()
	cluster, client := startOn(t, newSmallDisk(), newSmallDisk(), disk)
	t.Cleanup(func() { disk.full.Store(false) })
	var keys []*datastore.Key
	for i := range 20 {
		keys = append(keys, datastore.NameKey("K", fmt.Sprint(i), nil))
	}

	// The node learns of it from a write that is stuck.
	disk.full.Store(true)
	must(client.Put(ctx, datastore.NameKey("K", "first", nil), &note{}))
	eventually(t, "status names the node", func() error {
		s := must(cluster.Node(0).Monitor.Status(ctx))
		if s.Healthy || !slices.Contains(s.Problems, "node "+cluster.Addr(2)+" is short of disk space, and has stood down until it has more") {
			return fmt.Errorf("%q", s.Problems)
		}
		return nil
	})
	must(client.PutMulti(ctx, keys, make([]note, len(keys))))
	must(0, client.GetMulti(ctx, keys, make([]note, len(keys))))
	if err := dial.Ready(ctx, cluster.Addr(2)); err == nil || !strings.Contains(err.Error(), "disk space") {
		t.Errorf("asking whether the node is ready gave %v", err)
	}
	if _, err := cluster.Node(2).Monitor.Status(ctx); !errors.Is(err, service.ErrStoodDown) {
		t.Errorf("asking the node for the status gave %v", err)
	}
	metrics, err := http.Get("http://" + cluster.Addr(0) + "/metrics")
	must(0, err)
	defer metrics.Body.Close()
	if want := fmt.Sprintf("kindred_peer_stood_down{peer=%q,peer_id=%q} 1", cluster.Addr(2), cluster.Node(2).Endpoint.ID()); !strings.Contains(string(must(io.ReadAll(metrics.Body))), want) {
		t.Errorf("the metrics lack %s", want)
	}

	disk.full.Store(false)
	untilHealthy(t, cluster)
	direct := must(dial.Client(ctx, cluster.Addr(2), "p"))
	defer direct.Close()
	must(0, direct.GetMulti(ctx, keys, make([]note, len(keys))))
}

func TestTheProxyGoesRoundANodeThatHasStoodDown(t *testing.T) {
	t.Parallel()
	disk, ctx := newSmallDisk(), t.Context()
	cluster, _ := startOn(t, disk, newSmallDisk(), newSmallDisk())
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	front := must(proxy.Start(listener, proxy.Config{Nodes: []dial.Target{{Addr: cluster.Addr(0)}, {Addr: cluster.Addr(1)}, {Addr: cluster.Addr(2)}}}))
	defer front.Close()
	conn := must(dial.Conn(listener.Addr().String()))
	defer conn.Close()
	// The official client would hide a refusal, by trying again.
	commitMany := func() (err error) {
		for id := int64(1); id <= 30 && err == nil; id++ { // Each node is home to some of these.
			key := &pb.Key{Path: []*pb.Key_PathElement{{Kind: "K", IdType: &pb.Key_PathElement_Id{Id: id}}}}
			_, err = pb.NewDatastoreClient(conn).Commit(ctx, &pb.CommitRequest{
				ProjectId: "p", Mode: pb.CommitRequest_NON_TRANSACTIONAL, Mutations: []*pb.Mutation{{Operation: &pb.Mutation_Upsert{Upsert: &pb.Entity{Key: key}}}},
			})
		}
		return err
	}
	served := func() uint64 {
		return must(cluster.Node(0).Monitor.Report(ctx)).Requests["Datastore.Commit"].ByCode["OK"]
	}
	untilServing := func() {
		before := served()
		eventually(t, "the node gets its share of commits", func() error {
			if err := commitMany(); err != nil || served() > before {
				return err
			}
			return errors.New("it got none")
		})
	}
	untilServing()

	disk.freeMiB.Store(200)
	eventually(t, "the node stands down, and all commits go round it", func() error {
		if n := cluster.Node(0); !n.Endpoint.StoodDown(n.Endpoint.ID()) {
			return errors.New("it is up")
		}
		return commitMany()
	})

	disk.freeMiB.Store(1000)
	untilServing()
}

func TestCommitsStopWhileTheShortNodesCannotBeSpared(t *testing.T) {
	t.Parallel()
	disks, ctx := []*smallDisk{newSmallDisk(), newSmallDisk()}, t.Context()
	cluster, client := startOn(t, newSmallDisk(), disks[0], disks[1])
	leave := func(freeMiB uint64) {
		for _, disk := range disks {
			disk.freeMiB.Store(freeMiB)
		}
	}
	kept, spare, unwritten := datastore.NameKey("K", "kept", nil), datastore.NameKey("K", "spare", nil), datastore.NameKey("K", "unwritten", nil)
	put := func() error { return failure(client.Put(ctx, spare, &note{})) }
	must(client.Put(ctx, kept, &note{}))

	leave(200)
	eventually(t, "both nodes stay", func() error {
		if s := must(cluster.Node(0).Monitor.Status(ctx)); s.SlotsShort > 0 || cluster.Node(0).ShortOfSpace() == 0 {
			return fmt.Errorf("%q", s.Problems)
		}
		return nil
	})
	must(0, refused(put()))
	must(0, refused(failure(client.RunInTransaction(ctx, func(tx *datastore.Transaction) error { return failure(tx.Put(unwritten, &note{})) }))))
	must(0, refused(client.ReserveIDs(ctx, []*datastore.Key{datastore.IDKey("K", entity.ScatteredID(7), nil)})))
	must(0, errors.Join(client.Get(ctx, kept, &note{}), client.Delete(ctx, spare)))

	if s := must(cluster.Node(0).Monitor.Status(ctx)); s.Healthy || !strings.Contains(fmt.Sprint(s.Problems), " is short of disk space, so commits are refused") {
		t.Errorf("while commits are refused, the problems are %q", s.Problems)
	}

	leave(100)
	eventually(t, "deletes are refused", func() error { return refused(client.Delete(ctx, spare)) })
	must(client.RunInTransaction(ctx, func(tx *datastore.Transaction) error { return tx.Get(kept, &note{}) }))

	leave(900)
	untilHealthy(t, cluster)
	must(0, put())
	if err := client.Get(ctx, unwritten, &note{}); !errors.Is(err, datastore.ErrNoSuchEntity) {
		t.Errorf("reading a refused write gave %v", err)
	}
}

func TestAWriteToAFullDiskIsAnsweredOnlyOnceItIsKept(t *testing.T) {
	t.Parallel()
	disk, ctx := newSmallDisk(), t.Context()
	cluster, client := startOn(t, disk)
	t.Cleanup(func() { disk.full.Store(false) })
	before, caught := datastore.NameKey("K", "before", nil), datastore.NameKey("K", "caught", nil)
	must(client.Put(ctx, before, &note{}))

	disk.full.Store(true)
	answered := make(chan error, 1)
	go func() { answered <- failure(client.Put(ctx, caught, &note{})) }()
	eventually(t, "the node notices", func() error {
		if cluster.Node(0).ShortOfSpace() == 0 {
			return errors.New("no node is short of space")
		}
		return nil
	})
	must(0, refused(failure(client.Put(ctx, before, &note{}))))
	must(client.GetAll(ctx, datastore.NewQuery("K").KeysOnly(), nil))
	var early error
	select {
	case early = <-answered:
		must(0, refused(early)) // The node's own upkeep met the full disk first.
	default:
	}

	disk.full.Store(false)
	if early == nil {
		must(0, <-answered)
	} else {
		eventually(t, "the put is taken", func() error { return failure(client.Put(ctx, caught, &note{})) })
	}
	_, afterPowerCut := startOn(t, disk.memory.Cut())
	must(0, afterPowerCut.GetMulti(ctx, []*datastore.Key{before, caught}, make([]note, 2)))
	eventually(t, "puts resume", func() error { return failure(client.Put(ctx, before, &note{})) })
}
