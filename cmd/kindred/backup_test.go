package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/datastore"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/internal/bulk/backup"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/devcluster"
	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
)

func metricsOf(t *testing.T, target dial.Target) string {
	body, err := target.Stream(t.Context(), http.MethodGet, "/metrics", "", nil)
	ct.Check(t, err)
	defer body.Close()
	text, err := io.ReadAll(body)
	ct.Check(t, err)
	return string(text)
}

func TestOnlyABackupThatWasReadBackIsRecorded(t *testing.T) {
	p := newTypist(t)
	neverBackedUp := func() bool {
		return strings.Contains(metricsOf(t, dial.Target{Addr: p.Addr(2)}), "kindred_backup_age_seconds +Inf")
	}
	whole := p.prints("kindred backup -", "")
	p.stdin = whole[:len(whole)-1]
	p.fails("kindred backup verify --record -", "truncated")
	p.stdin = whole
	p.prints("kindred backup verify -", "is whole")
	p.prints("kindred status", "Last whole backup: none.")
	before := neverBackedUp()
	p.prints("kindred backup verify --record -", "is whole")
	p.prints("kindred status", "Last whole backup: as of")
	if !before || neverBackedUp() {
		t.Error("the metric does not follow the record")
	}
	other := ct.Start(t, devcluster.Config{}).Addr(0)
	p.fails("kindred backup verify --record - --addr "+other, "is of the cluster")
	p.prints("kindred backup file --addr "+other, "Saved")
	p.prints("kindred status --addr "+other, "Last whole backup: as of")
}

func TestKeepDeletesOnlyOlderBackupsAndOnlyAfterAWholeOne(t *testing.T) {
	p := newTypist(t)
	ct.Check(t, os.Mkdir("dir", 0o700))
	ago := func(days int) string { return backup.DatedPath("dir", time.Now().AddDate(0, 0, -days)) }
	kept := []string{ago(1), ago(2) + ".gz", ago(3) + ".1.unfinished", filepath.Join("dir", "notes")}
	spent := []string{ago(2), ago(3), ago(4) + ".1.unfinished"}
	for _, path := range slices.Concat(kept, spent) {
		ct.Check(t, os.WriteFile(path, nil, 0o600))
	}
	ct.Check(t, os.Chtimes(spent[2], time.Time{}, time.Now().AddDate(0, 0, -4)))
	left := func() []string {
		paths, err := filepath.Glob(filepath.Join("dir", "*"))
		ct.Check(t, err)
		return paths
	}
	p.fails("kindred backup missing --keep 2", "DIRECTORY")
	p.fails("kindred backup dir --keep 2 --token-file dir/notes", "--token-file")
	if len(left()) != len(kept)+len(spent) {
		t.Errorf("a failed backup left %v", left())
	}
	p.prints("kindred backup dir --keep 2", "Saved")
	if made := slices.DeleteFunc(left(), func(path string) bool { return slices.Contains(kept, path) }); len(made) != 1 || len(left()) != len(kept)+1 {
		t.Errorf("the directory has %v", left())
	} else {
		p.prints("kindred backup verify "+made[0], "is whole")
	}
}

func TestABackupAfterTheFenceHasEveryAcknowledgedWrite(t *testing.T) {
	p, ctx, none := newTypist(t), t.Context(), &datastore.PropertyList{}
	var acknowledged atomic.Int64
	var writers errgroup.Group
	for node := range 6 {
		client := p.Client(node % 3)
		writers.Go(func() error {
			for {
				if _, err := client.Put(ctx, datastore.IncompleteKey("A", nil), none); status.Code(err) == codes.FailedPrecondition {
					return nil
				} else if err != nil {
					return err
				}
				acknowledged.Add(1)
			}
		})
	}
	open, err := p.Client(1).NewTransaction(ctx)
	ct.Check(t, err)
	for acknowledged.Load() < 50 {
		time.Sleep(time.Millisecond)
	}
	p.prints("kindred config --read-only --json", `"ReadOnly":true`)
	saved := p.prints("kindred backup last", "")
	ct.Check(t, writers.Wait())
	if want := fmt.Sprintf("Saved %d entities", acknowledged.Load()); !strings.Contains(saved, want) {
		t.Errorf("got %s, want %s", saved, want)
	}

	key, client := datastore.IDKey("B", 1, nil), p.Client(2)
	ct.Check(t, second(open.Put(key, none)))
	for call, err := range map[string]error{
		"an earlier transaction": second(open.Commit()),
		"delete":                 client.Delete(ctx, key),
		"allocate":               second(client.AllocateIDs(ctx, []*datastore.Key{datastore.IncompleteKey("A", nil)})),
		"reserve":                client.ReserveIDs(ctx, []*datastore.Key{key}),
	} {
		if status.Code(err) != codes.FailedPrecondition || !strings.Contains(err.Error(), "--read-only=false") {
			t.Errorf("%s gave %v", call, err)
		}
	}
	ct.Check(t, second(client.RunInTransaction(ctx, func(*datastore.Transaction) error { return nil })))
	p.stdin = `{"key":{"path":[{"kind":"B","id":"1"}]}}`
	p.fails("kindred import --project p -", "read-only")
	p.prints("kindred status --wait 30s", "Warning: the cluster is read-only")

	next := ct.Start(t, devcluster.Config{}).Addr(0)
	p.prints("kindred restore last --addr "+next, "Restored")
	p.prints("kindred config --json --addr "+next, `"ReadOnly":false`)
	p.prints("kindred config --read-only=false --json", `"ReadOnly":false`)
	ct.Check(t, second(client.Put(ctx, key, none)))
}
