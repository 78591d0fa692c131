//go:build unix

package procs_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

// TestMain lets the test binary play a node, and a program that owns a cluster.
func TestMain(m *testing.M) {
	switch os.Args[min(1, len(os.Args)-1)] {
	case "serve":
		playNode()
	case "own":
		playOwner(os.Args[2])
	default:
		os.Exit(m.Run())
	}
}

func playNode() {
	if slices.Contains(os.Args, "--bad-flag") {
		fmt.Println("unknown flag")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	addr := os.Args[slices.Index(os.Args, "--listen")+1]
	go func() { _ = http.ListenAndServe(addr, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})) }()
	<-ctx.Done()
}

func playOwner(dir string) {
	cluster, err := procs.Start(context.Background(), procs.Config{Binary: os.Args[0], Dir: dir, Nodes: 1})
	if err != nil {
		panic(err)
	}
	if err := cluster.Node(0).Freeze(); err != nil {
		panic(err)
	}
	fmt.Println(cluster.Node(0).Addr)
	time.Sleep(time.Minute)
	cluster.Close()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestNodesStopAndReturnAtTheSameAddress(t *testing.T) {
	ctx := t.Context()
	cluster, err := procs.Start(ctx, procs.Config{Binary: os.Args[0], Dir: t.TempDir(), Nodes: 3})
	must(t, err)
	defer cluster.Close()

	cluster.Node(0).Kill()
	must(t, cluster.Node(1).Stop(ctx))
	must(t, cluster.Node(2).Freeze())
	for _, n := range cluster.Nodes() {
		brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		// A signal takes a moment to arrive, so the frozen node may answer at first.
		for dial.Ready(brief, n.Addr) == nil {
			if n.PID() == 0 {
				t.Fatalf("%s still answers", n.Name)
			}
		}
		cancel()
		must(t, n.Crashed())
	}
	must(t, cluster.Node(2).Thaw())
	_, err = cluster.Add()
	must(t, err)
	must(t, cluster.StartAll(ctx))
	for _, addr := range cluster.Addrs() {
		must(t, dial.Ready(ctx, addr))
	}

	bad, err := cluster.Add("--bad-flag")
	must(t, err)
	for _, err := range []error{bad.WaitReady(ctx), bad.Crashed()} {
		if err == nil || !strings.Contains(err.Error(), "unknown flag") {
			t.Errorf("got %v, want an error that quotes the node's log", err)
		}
	}
}

func TestFrozenNodeDiesWithItsKilledOwner(t *testing.T) {
	owner := exec.Command(os.Args[0], "own", t.TempDir())
	output, err := owner.StdoutPipe()
	must(t, err)
	must(t, owner.Start())
	addr, err := bufio.NewReader(output).ReadString('\n')
	must(t, err)
	must(t, owner.Process.Kill())
	_ = owner.Wait()

	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if listener, err := net.Listen("tcp", strings.TrimSpace(addr)); err == nil {
			must(t, listener.Close())
			return
		}
	}
	t.Fatal("the node still holds its port")
}
