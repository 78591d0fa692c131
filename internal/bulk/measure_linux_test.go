package bulk_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/client/bench"
	"github.com/kindred-db/kindred/internal/client/dial"
	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

var entities = flag.Int("entities", 20_000, "how many entities BenchmarkTransfer moves, and BenchmarkRevert stores")

// BenchmarkTransfer fills three processes by the batch workload's calls, and moves what
// they hold through the real commands into three more. It reports entities a second, the nodes'
// processor time for each, and the peak resident memory of each command and of the largest node that was imported into.
func BenchmarkTransfer(b *testing.B) {
	dir := b.TempDir()
	binary, err := procs.Build(b.Context(), dir)
	ct.Check(b, err)
	start := func() *procs.Cluster {
		c, err := procs.Start(b.Context(), procs.Config{Binary: binary, Dir: b.TempDir(), Nodes: 3})
		ct.Check(b, err)
		b.Cleanup(c.Close)
		return c
	}
	measure := func(c *procs.Cluster, name string) (report func()) {
		began, spent := time.Now(), processorTime(b, c)
		return func() {
			b.ReportMetric(float64(*entities)/time.Since(began).Seconds(), name+"/s")
			b.ReportMetric(float64((processorTime(b, c)-spent).Microseconds())/float64(*entities), name+"-cpu-µs")
		}
	}
	run := func(c *procs.Cluster, name string, args ...string) {
		var output bytes.Buffer
		command := exec.CommandContext(b.Context(), binary, append([]string{name, "--addr", c.Addrs()[0]}, args...)...)
		command.Stdout, command.Stderr = &output, &output
		report, peak := measure(c, name), 0.0
		ct.Check(b, command.Start())
		// The peak that Wait reports can be this process's own, from before the exec.
		for now := peakMiB(command.Process.Pid); now > 0; now = peakMiB(command.Process.Pid) {
			peak = now
			time.Sleep(10 * time.Millisecond)
		}
		if err := command.Wait(); err != nil || !strings.Contains(output.String(), fmt.Sprintf(" %d entities", *entities)) {
			b.Fatalf("%s: %v\n%s", name, err, &output)
		}
		report()
		b.ReportMetric(peak, name+"-MiB")
	}

	for b.Loop() {
		source, folder := start(), filepath.Join(b.TempDir(), "export")
		var stores []bench.Store
		for _, addr := range source.Addrs() {
			client, err := dial.Client(b.Context(), addr, ct.Project)
			ct.Check(b, err)
			b.Cleanup(func() { _ = client.Close() })
			stores = append(stores, bench.Datastore{Client: client})
		}
		report := measure(source, "batch")
		_, err := bench.Load(b.Context(), stores, *entities)
		ct.Check(b, err)
		report()
		run(source, "export", "--project", ct.Project, folder)
		run(source, "backup", folder+".backup")
		source.Close()

		target, largest := start(), 0.0
		run(target, "import", "--project", ct.Project, folder)
		for _, node := range target.Nodes() {
			largest = max(largest, peakMiB(node.PID()))
		}
		b.ReportMetric(largest, "node-MiB")
		target.Close()
	}
}

func processorTime(b *testing.B, c *procs.Cluster) (total time.Duration) {
	const tick, userField, systemField = 10 * time.Millisecond, 13, 14
	for _, node := range c.Nodes() {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", node.PID()))
		ct.Check(b, err)
		for _, field := range strings.Fields(string(stat))[userField : systemField+1] {
			ticks, err := strconv.Atoi(field)
			ct.Check(b, err)
			total += time.Duration(ticks) * tick
		}
	}
	return total
}

var highWater = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMiB returns zero for a process that has ended.
func peakMiB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := highWater.FindSubmatch(status)
	if match == nil {
		return 0
	}
	kiB, _ := strconv.ParseFloat(string(match[1]), 64)
	return kiB / 1024
}
