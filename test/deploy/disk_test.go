//go:build linux

package deploy

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/datastore"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/internal/opsapi"
)

// TestWhatASmallDiskHolds writes to one node at full speed until it first refuses a commit, and prints how far it got.
func TestWhatASmallDiskHolds(t *testing.T) {
	needLong(t)
	type order struct {
		Customer string
		Placed   time.Time
		Total    int
		Body     []byte `datastore:",noindex"`
	}
	const batch, bodySize = 100, 1000
	for _, size := range []int{256, 512, 1024, 2048} {
		t.Run(fmt.Sprint(size, " MiB"), func(t *testing.T) {
			d := newDesk(t)
			ports := d.claimPorts()
			d.run("mkdir disk")
			d.serve("node", fmt.Sprintf("bwrap --die-with-parent --dev-bind / / --size %d --tmpfs $PWD/disk kindred serve --mode firestore --bootstrap-expect 1 --data-dir disk/node --listen %s --peer-listen %s",
				size<<20, ports.Addr(1), ports.Addr(2)))
			client := d.client(ports.Addr(1))
			var stored atomic.Int64
			writers, ctx := errgroup.WithContext(t.Context())
			for range 2 {
				writers.Go(func() error {
					for ctx.Err() == nil {
						keys, orders := make([]*datastore.Key, batch), make([]order, batch)
						for i := range batch {
							keys[i], orders[i] = datastore.NameKey("Order", rand.Text(), nil), order{rand.Text(), time.Now(), i, make([]byte, bodySize)}
							_, _ = rand.Read(orders[i].Body) // It never fails.
						}
						if _, err := client.PutMulti(t.Context(), keys, orders); err != nil {
							return err
						}
						stored.Add(batch)
					}
					return nil
				})
			}
			if err := writers.Wait(); status.Code(err) != codes.ResourceExhausted {
				t.Fatal(err)
			}
			if count, err := client.Count(t.Context(), datastore.NewQuery("Order")); err != nil || int64(count) != stored.Load() {
				t.Errorf("the full node has %d of %d entities: %v", count, stored.Load(), err)
			}
			var s opsapi.Status
			out, _ := d.try("kindred status --json --addr " + ports.Addr(1)) // It is not healthy.
			d.must(json.Unmarshal([]byte(out), &s))
			t.Logf("%d entities, in a store of %d MiB", stored.Load(), s.Nodes[0].Disk.UsedBytes>>20)
		})
	}
}
