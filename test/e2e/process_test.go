package e2e

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/datastore"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/server"
	"github.com/kindred-db/kindred/internal/testkit/clustertest"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

type greeting struct {
	Content string
	Date    time.Time
}

// signGuestbook posts through one node and reads through the next.
func signGuestbook(t *testing.T, name string, clients []*datastore.Client, posts int) {
	t.Helper()
	ctx, book := deadline(t), datastore.NameKey("Guestbook", name, nil)
	for n := range posts {
		post := greeting{fmt.Sprint("hello ", n), time.Unix(int64(n), 0)}
		_, err := clients[n%len(clients)].Put(ctx, datastore.IncompleteKey("Greeting", book), &post)
		check(t, err)
		var newest []greeting
		_, err = clients[(n+1)%len(clients)].GetAll(ctx, datastore.NewQuery("Greeting").Ancestor(book).Order("-Date").Limit(10), &newest)
		check(t, err)
		if len(newest) != min(n+1, 10) || newest[0].Content != post.Content {
			t.Fatalf("after post %d the guestbook shows %v", n, newest)
		}
	}
}

func TestGuestbookAndTaskListMoveBetweenNodes(t *testing.T) {
	t.Parallel()
	clients := connect(t, startProcesses(t, 3).Addrs()...)
	signGuestbook(t, "default", clients, 11)

	type task struct {
		Done     bool `datastore:"done"`
		Priority int  `datastore:"priority"`
	}
	ctx := deadline(t)
	for n := range 9 {
		key, err := clients[n%3].Put(ctx, datastore.IncompleteKey("Task", nil), &task{Priority: n})
		check(t, err)
		if n%3 == 0 {
			_, err = clients[1].Put(ctx, key, &task{Done: true, Priority: n})
			check(t, err)
		}
	}
	urgent := datastore.NewQuery("Task").FilterField("done", "=", false).FilterField("priority", ">=", 4).Order("-priority")
	for _, client := range clients {
		clustertest.Eventually(t, func() error {
			var got []task
			if _, err := client.GetAll(ctx, urgent, &got); err != nil || !slices.Equal(got, []task{{Priority: 8}, {Priority: 7}, {Priority: 5}, {Priority: 4}}) {
				return fmt.Errorf("the task list is %v, %w", got, err)
			}
			return nil
		})
	}
}

func TestKillingAllUnderLoadLosesNothing(t *testing.T) {
	t.Parallel()
	c := startProcesses(t, 3)
	clients := connect(t, c.Addrs()...)
	var l ledger
	for range 2 {
		l.writeUntil(t, clients, c.KillAll)
		check(t, c.StartAll(deadline(t)))
		l.audit(t, clients)
	}
}

func TestWorkGoesOnWithEachNodeDown(t *testing.T) {
	t.Parallel()
	c := startProcesses(t, 3)
	clients := connect(t, c.Addrs()...)
	var l ledger
	for i, n := range c.Nodes() {
		others := slices.Delete(slices.Clone(clients), i, i+1)
		l.writeUntil(t, clients, func() {
			if i == 0 {
				n.Kill()
			} else if err := n.Stop(deadline(t)); err != nil { // SIGTERM must end it with status zero.
				t.Error(err)
			}
		})
		signGuestbook(t, n.Name, others, 4)
		l.audit(t, others)
		check(t, c.StartAll(deadline(t)))
	}
	l.audit(t, clients)
}

// refusal runs kindred serve, which must end by itself with a status, and returns what it said.
func refusal(t *testing.T, status int, env []string, args ...string) string {
	t.Helper()
	ports, err := procs.ClaimPorts()
	check(t, err)
	defer ports.Release()
	program := binary(t) // The build must not use up the deadline.
	cmd := exec.CommandContext(deadline(t), program, append([]string{"serve", "--listen", ports.Addr(1), "--peer-listen", ports.Addr(2)}, args...)...)
	cmd.Env = env
	output, err := cmd.CombinedOutput()
	if exit, ended := errors.AsType[*exec.ExitError](err); !ended || exit.ExitCode() != status {
		t.Fatalf("serve %v ended with %v, want status %d:\n%s", args, err, status, output)
	}
	return string(output)
}

func expectWords(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, words := range wanted {
		if !strings.Contains(text, words) {
			t.Errorf("%q is missing from:\n%s", words, text)
		}
	}
}

func TestWrongDirectoriesAreRefused(t *testing.T) {
	t.Parallel()
	three, single := startProcesses(t, 3), startProcesses(t, 1).Node(0)
	alone := []string{"--data-dir", single.DataDir, "--bootstrap-expect", "1"}
	expectWords(t, refusal(t, 1, []string{}, alone...), single.DataDir, "in use by another process", "another --data-dir")

	check(t, single.Stop(deadline(t)))
	expectWords(t, refusal(t, 1, []string{}, "--data-dir", single.DataDir, "--join", three.Node(0).PeerAddr), "belongs to cluster", "use an empty directory")
	signGuestbook(t, "unharmed", connect(t, three.Addrs()...), 3)

	engine, err := server.OpenDir(single.DataDir, slog.New(slog.DiscardHandler))
	check(t, err)
	batch := engine.NewBatch()
	batch.Set(kv.Meta.Key("format"), wire.AppendUint(nil, node.Format+1))
	check(t, errors.Join(batch.Commit(), engine.Sync(), engine.Close()))
	expectWords(t, refusal(t, 1, []string{}, alone...), fmt.Sprint("format ", node.Format+1), "newer version")
}

func TestBadFoundingIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	t.Parallel()
	ports, err := procs.ClaimPorts()
	check(t, err)
	defer ports.Release()
	dir, join := t.TempDir(), ports.Addr(1)
	for want, c := range map[string]struct{ env, args []string }{
		"two founders cannot outvote": {args: []string{"--join", join, "--bootstrap-expect", "2"}},
		"start three":                 {env: []string{"KINDRED_JOIN=" + join, "KINDRED_BOOTSTRAP_EXPECT=2"}},
		"must be 1, 3 or 5":           {env: []string{"KINDRED_REPLICATION_FACTOR=1"}, args: []string{"--bootstrap-expect", "1", "--replication-factor", "2"}},
		"needs as many founders":      {args: []string{"--bootstrap-expect", "1", "--replication-factor", "3"}},
		"give --join":                 {args: []string{"--bootstrap-expect", "3"}},
		"from 1 to 240":               {args: []string{"--bootstrap-expect", "1", "--slots-per-namespace", "241"}},
		"KINDRED_LINK_DELAY":          {env: []string{"KINDRED_LINK_DELAY=soon"}},
	} {
		expectWords(t, refusal(t, 2, append(c.env, "KINDRED_DATA_DIR="+dir), c.args...), want)
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		t.Errorf("the directory holds %v, %v", entries, err)
	}
}

func TestVariablesSetFlags(t *testing.T) {
	t.Parallel()
	config := procs.Config{Binary: binary(t), Dir: t.TempDir(), Nodes: 2, Env: func(*procs.Node) []string {
		return []string{"KINDRED_REPLICATION_FACTOR=1", "KINDRED_GROUP_COMMIT_RATE=0"}
	}}
	c, err := procs.Start(deadline(t), config)
	check(t, err)
	defer c.Close()
	// At one a second, these would outlast any patience.
	signGuestbook(t, "busy", connect(t, c.Addrs()...), 100)
	log, err := os.ReadFile(c.Node(0).LogPath)
	check(t, err)
	expectWords(t, string(log), "keeps 1 copy of everything, and can lose 0 nodes")
}
