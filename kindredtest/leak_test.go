package kindredtest_test

import (
	"flag"
	"os"
	"runtime"
	"runtime/pprof"
	"testing"
	"time"

	"github.com/kindred-db/kindred/kindredtest"
)

var clusters = flag.Int("clusters", 20, "clusters that TestClustersLeakNothing makes and closes")

func cycle(t testing.TB, options ...kindredtest.Option) {
	c, err := kindredtest.Start(options...)
	must(t, err)
	put(t, c.Client, "a", 1)
	must(t, c.Close())
}

// openFiles is zero on a system that does not list them.
func openFiles() int {
	entries, _ := os.ReadDir("/dev/fd")
	return len(entries)
}

// It is not parallel, so that it runs alone.
func TestClustersLeakNothing(t *testing.T) {
	cycle(t, kindredtest.Dir(t.TempDir())) // The runtime and the libraries start some things once.
	goroutines, files := runtime.NumGoroutine(), openFiles()
	for i := range *clusters {
		if i%20 == 0 {
			cycle(t, kindredtest.Dir(t.TempDir()))
		} else {
			cycle(t)
		}
	}
	deadline := time.Now().Add(10 * time.Second)
	for ; runtime.NumGoroutine() > goroutines || openFiles() > files; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			must(t, pprof.Lookup("goroutine").WriteTo(t.Output(), 1))
			t.Fatalf("goroutines went from %d to %d, and open files from %d to %d", goroutines, runtime.NumGoroutine(), files, openFiles())
		}
	}
}

// BenchmarkCluster times a cluster's whole life: its start, a first commit and its end.
func BenchmarkCluster(b *testing.B) {
	for b.Loop() {
		cycle(b)
	}
}
