package backup_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"cloud.google.com/go/datastore"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"golang.org/x/sync/errgroup"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/bulk"
	"github.com/kindred-db/kindred/internal/bulk/backup"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/devcluster"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
	"github.com/kindred-db/kindred/placement"
)

func remote(c *ct.Cluster) *bulk.Remote { return bulk.NewRemote(dial.Target{Addr: c.Addr(0)}) }

func save(t *testing.T, c *ct.Cluster) []byte {
	t.Helper()
	var file bytes.Buffer
	_, err := backup.Write(t.Context(), remote(c), time.Time{}, &file, new(backup.Progress))
	ct.Check(t, err)
	return file.Bytes()
}

func restore(t *testing.T, c *ct.Cluster, file []byte) error {
	_, err := backup.Restore(t.Context(), remote(c), "file", bytes.NewReader(file), new(backup.Progress))
	return err
}

func verify(file []byte) (backup.Summary, error) {
	return backup.Verify("file", bytes.NewReader(file), new(backup.Progress))
}

type account struct {
	Balance int
	// Padding spreads the accounts over many pages.
	Padding []byte `datastore:",noindex"`
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }

func TestBankKeepsItsTotalThroughADeath(t *testing.T) {
	const accounts, opening = 60, 100
	c, ctx := ct.Start(t, devcluster.Config{Nodes: 5, Factor: 3}), t.Context()
	keys := make([]*datastore.Key, accounts)
	for i := range keys {
		keys[i] = datastore.IDKey("Account", int64(i+1), nil)
	}
	_, err := c.Client(0).PutMulti(ctx, keys, slices.Repeat([]account{{opening, make([]byte, 100<<10)}}, accounts))
	ct.Check(t, err)

	var transfers atomic.Int64
	var tellers errgroup.Group
	working, stop := context.WithCancel(ctx)
	defer stop()
	for node := 1; node <= 3; node++ {
		client := c.Client(node)
		tellers.Go(func() error {
			for working.Err() == nil {
				// Accounts at opposite ends, so that the two are never on one page.
				pair, both := []*datastore.Key{keys[rand.IntN(10)], keys[accounts-1-rand.IntN(10)]}, make([]account, 2)
				if _, err := client.RunInTransaction(working, func(tx *datastore.Transaction) error {
					if err := tx.GetMulti(pair, both); err != nil {
						return err
					}
					both[0].Balance, both[1].Balance = both[0].Balance-1, both[1].Balance+1
					_, err := tx.PutMulti(pair, both)
					return err
				}); err == nil {
					transfers.Add(1)
				}
			}
			return nil
		})
	}
	awaitTransfers := func() {
		want := transfers.Load() + 4
		ct.Eventually(t, func() error {
			if transfers.Load() < want {
				return errors.New("no transfer commits")
			}
			return nil
		})
	}

	awaitTransfers()
	var file bytes.Buffer
	_, err = backup.Write(ctx, remote(c), time.Time{}, writerFunc(func(b []byte) (int, error) {
		awaitTransfers()
		if file.Len() > 0 && c.Node(0) != nil {
			ct.Check(t, c.Stop(ctx, 0)) // The node that the backup was asked of.
		}
		return file.Write(b)
	}), new(backup.Progress))
	stop()
	ct.Check(t, errors.Join(err, tellers.Wait()))

	restored := ct.Start(t, devcluster.Config{Nodes: 1})
	ct.Check(t, restore(t, restored, file.Bytes()))
	all, total := make([]account, accounts), 0
	ct.Check(t, restored.Client(0).GetMulti(ctx, keys, all))
	for _, a := range all {
		total += a.Balance
	}
	if total != accounts*opening || !slices.ContainsFunc(all, func(a account) bool { return a.Balance != opening }) {
		t.Errorf("the total is %d, want %d after some transfers", total, accounts*opening)
	}
}

func TestRestoreBringsEverything(t *testing.T) {
	config := devcluster.Config{Nodes: 1}
	config.Server.Node.Settings = placement.Settings{Mode: placement.Firestore, CommitRate: 7, CommitBurst: 3, RequireIndexes: true}
	from, ctx := ct.Start(t, config), t.Context()
	from.Put(qt.NewGenerator(ct.Project, 1).Entities(40)...)
	inDatabase := qt.Entity(qt.Key("second", "A", 1), qt.Props{"a": 1})
	inDatabase.Key.PartitionId.DatabaseId = "db"
	from.Put(inDatabase)
	d := index.Definition{Kind: "A", Properties: []index.Property{{Name: "a"}, {Name: "b"}}}
	_, err := from.Node(0).Indexes.Declare(ctx, d)
	ct.Check(t, err)
	const used = 1 << 40
	ct.Check(t, from.Node(0).Member.RaiseIDFloor(ctx, used))
	ct.Check(t, from.Client(0).ReserveIDs(ctx, []*datastore.Key{datastore.IDKey("A", entity.ScatteredID(2*used), nil)}))
	file := save(t, from)

	to := ct.Start(t, devcluster.Config{Nodes: 3})
	if err := restore(t, to, file[:len(file)-1]); err == nil {
		t.Fatal("a truncated backup was restored")
	}
	if err := restore(t, to, save(t, from)); !dberr.Is(err, dberr.Precondition) {
		t.Fatalf("another backup, over an unfinished restore, gave %v", err)
	}
	ct.Check(t, restore(t, to, file))
	if err := restore(t, to, file); !dberr.Is(err, dberr.Precondition) {
		t.Errorf("restoring into a cluster with data gave %v", err)
	}

	var contents [2]bytes.Buffer
	for i, c := range []*ct.Cluster{from, to} {
		_, err := new(bulk.Export).Run(ctx, remote(c), func(e *pb.Entity) error {
			_, err := fmt.Fprintln(&contents[i], e)
			return err
		})
		ct.Check(t, err)
	}
	if contents[0].String() != contents[1].String() || strings.Count(contents[1].String(), "\n") != 41 {
		t.Errorf("restored\n%s\nwant\n%s", &contents[1], &contents[0])
	}
	catalog := to.Node(2).Cluster.Catalog()
	if _, declared := catalog.Indexes.Find(d); !declared || catalog.Settings != config.Server.Node.Settings {
		t.Errorf("restored the indexes %v and the settings %v", catalog.Indexes.Declared, catalog.Settings)
	}
	next, err := to.Client(1).AllocateIDs(ctx, []*datastore.Key{datastore.IncompleteKey("A", nil)})
	ct.Check(t, err)
	if counter, _ := entity.CounterOf(next[0].ID); counter < used {
		t.Errorf("allocated from counter %d, which the old cluster had passed", counter)
	}
	if again, err := verify(save(t, to)); err != nil || again.Reservations != 1 {
		t.Errorf("the restored cluster has %d reserved keys, want 1: %v", again.Reservations, err)
	}
}

func TestAnyDamageIsFound(t *testing.T) {
	c := ct.Start(t, devcluster.Config{Nodes: 1})
	c.Put(qt.Entity(qt.Key(ct.Project, "A", 1), qt.Props{"a": 1}), qt.Entity(qt.Key(ct.Project, "A", "b"), qt.Props{"a": "x"}))
	file := save(t, c)
	if summary, err := verify(file); err != nil || summary.Entities != 2 || summary.Projects[ct.Project] != 2 {
		t.Fatalf("the whole file gave %+v, %v", summary, err)
	}
	for i := range file {
		flipped := slices.Clone(file)
		flipped[i] ^= 0x10
		for _, damaged := range [][]byte{file[:i], flipped, append(slices.Clone(file), file[i:]...)} {
			if _, err := verify(damaged); !dberr.Is(err, dberr.Invalid) || !strings.HasPrefix(err.Error(), "file: offset ") {
				t.Fatalf("damage at byte %d gave %v", i, err)
			}
		}
	}
	if _, err := backup.Verify("file", io.MultiReader(bytes.NewReader(file[:40]), iotest.ErrReader(io.ErrClosedPipe)), new(backup.Progress)); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a failed read gave %v", err)
	}
}

func TestABackupOfFormat1Restores(t *testing.T) {
	file, err := os.ReadFile("testdata/format1.backup")
	ct.Check(t, err)
	c := ct.Start(t, devcluster.Config{Nodes: 1})
	ct.Check(t, restore(t, c, file))

	got, err := verify(save(t, c))
	ct.Check(t, err)
	settings := placement.Settings{Mode: placement.Firestore, CommitRate: 1, CommitBurst: 10, RequireIndexes: true}
	if got.Projects["shop"] != 2 || got.Reservations != 1 || got.Indexes != 2 || got.Settings != settings {
		t.Errorf("restored %+v", got)
	}
	catalog := c.Node(0).Cluster.Catalog()
	_, declared := catalog.Indexes.Find(index.Definition{Kind: "Task", Ancestor: true, Properties: []index.Property{{Name: "owner"}, {Name: "due", Descending: true}}})
	if !declared || catalog.IDFloor < 12582913 {
		t.Errorf("restored the indexes %v and the ID floor %d", catalog.Indexes.Declared, catalog.IDFloor)
	}
}
