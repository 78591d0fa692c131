package e2e

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/datastore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

const (
	project = "test"
	// patience bounds every wait. None should come near it.
	patience = time.Minute
)

var buildDir string

// build is shared by the tests that run processes.
var build = sync.OnceValues(func() (binary string, err error) {
	if buildDir, err = os.MkdirTemp("", "kindred-e2e"); err != nil {
		return "", err
	}
	return procs.Build(context.Background(), buildDir)
})

func TestMain(m *testing.M) {
	m.Run()
	_ = os.RemoveAll(buildDir) // It is only litter.
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, code codes.Code, words string) {
	t.Helper()
	if status.Code(err) != code || !strings.Contains(err.Error(), words) {
		t.Errorf("got %.300v, want %v with %q", err, code, words)
	}
}

func deadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func binary(t *testing.T) string {
	t.Helper()
	path, err := build()
	check(t, err)
	return path
}

func startProcesses(t *testing.T, nodes int) *procs.Cluster {
	t.Helper()
	config := procs.Config{Binary: binary(t), Dir: t.TempDir(), Nodes: nodes}
	c, err := procs.Start(deadline(t), config)
	check(t, err)
	t.Cleanup(func() {
		for _, n := range c.Nodes() {
			if err := n.Crashed(); err != nil {
				t.Error(err)
			}
		}
		c.Close()
	})
	return c
}

func connect(t *testing.T, addrs ...string) (clients []*datastore.Client) {
	t.Helper()
	for _, addr := range addrs {
		client, err := dial.Client(t.Context(), addr, project)
		check(t, err)
		t.Cleanup(func() { _ = client.Close() })
		clients = append(clients, client)
	}
	return clients
}
