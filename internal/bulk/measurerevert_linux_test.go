package bulk_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/bulk"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
	"github.com/kindred-db/kindred/internal/testkit/procs"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

// BenchmarkRevert fills three processes with entities of one kind, spoils 1,000 of them, and times the real
// command from start to exit. It fails unless an export is then, byte for byte, what it was before.
func BenchmarkRevert(b *testing.B) {
	const spoiled = 1000
	binary, err := procs.Build(b.Context(), b.TempDir())
	ct.Check(b, err)
	c, err := procs.Start(b.Context(), procs.Config{Binary: binary, Dir: b.TempDir(), Nodes: 3})
	ct.Check(b, err)
	b.Cleanup(c.Close)
	cluster := bulk.NewRemote(dial.Target{Addr: c.Addrs()[0]})
	run := func(out io.Writer, args ...string) {
		var problems bytes.Buffer
		command := exec.CommandContext(b.Context(), binary, append(args, "--addr", c.Addrs()[0], "--project", ct.Project)...)
		command.Stdout, command.Stderr = out, &problems
		if err := command.Run(); err != nil {
			b.Fatalf("%s: %v\n%s", args[0], err, &problems)
		}
	}
	digest := func() []byte {
		sum := sha256.New()
		run(sum, "export", "-")
		return sum.Sum(nil)
	}
	order := func(id int, state string) *pb.Entity {
		return qt.Entity(qt.Key(ct.Project, "Order", id), qt.Props{"state": state, "total": id % 997, "customer": fmt.Sprint("customer-", id%9973)})
	}
	_, err = new(bulk.Import).Run(b.Context(), cluster, func(yield func(*pb.Entity, error) bool) {
		for id := 1; id <= *entities; id++ {
			if !yield(order(id, "paid"), nil) {
				return
			}
		}
	})
	ct.Check(b, err)
	before := digest()
	mistake := &pb.CommitRequest{ProjectId: ct.Project}
	for i := range spoiled {
		id := 1 + i*(*entities/spoiled)
		mistake.Mutations = append(mistake.Mutations, []*pb.Mutation{
			{Operation: &pb.Mutation_Delete{Delete: order(id, "").GetKey()}},
			{Operation: &pb.Mutation_Upsert{Upsert: order(id, "void")}},
			{Operation: &pb.Mutation_Upsert{Upsert: order(*entities+id, "stray")}},
		}[i%3])
	}

	for b.Loop() {
		b.StopTimer()
		good, err := cluster.Snapshot(b.Context(), opsapi.Selection{})
		ct.Check(b, err)
		conn, err := dial.Target{Addr: c.Addrs()[0]}.Conn()
		ct.Check(b, err)
		mistake.Mode = pb.CommitRequest_NON_TRANSACTIONAL
		_, err = pb.NewDatastoreClient(conn).Commit(b.Context(), mistake)
		ct.Check(b, errors.Join(err, conn.Close()))
		var report strings.Builder
		b.StartTimer()
		run(&report, "revert", "--yes", "--to", good.Time().Format(time.RFC3339Nano))
		b.StopTimer()
		if !strings.Contains(report.String(), "Created 334 entities, changed 333 and deleted 333.") || !bytes.Equal(digest(), before) {
			b.Fatalf("the entities are not as they were:\n%s", &report)
		}
		b.StartTimer()
	}
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "seconds")
}
