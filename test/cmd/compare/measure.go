package main

import (
	"context"
	"errors"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/kindred-db/kindred/internal/client/bench"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

const (
	startTimeout = 2 * time.Minute
	// stallTimeout is how long past its time a workload may run.
	stallTimeout = 2 * time.Minute
)

type cell struct{ workload, system string }

// sample is one run of one workload on one system. Its sizes are taken at the end, over all nodes.
type sample struct {
	bench.Result
	serverCPU, clientCPU time.Duration
	memory, disk         int64
	records              int
	// elections were held during the warm-up and the run. Only Kindred's are counted.
	elections int
}

func (s sample) serverMicros() float64 {
	return in(s.serverCPU, time.Microsecond) / float64(s.Operations)
}

// whileRunning starts a new cluster, and gives it to work with its connections.
func (s system) whileRunning(ctx context.Context, dir string, work func(*procs.Cluster, []bench.Store) error) (err error) {
	defer os.RemoveAll(dir)
	starting, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	cluster, err := s.start(starting, dir)
	if err != nil {
		return err
	}
	defer cluster.Close()
	defer func() { err = errors.Join(err, crashes(cluster)) }()
	connections, err := s.connect(starting, cluster)
	var stores []bench.Store
	for _, c := range connections {
		defer c.Close()
		stores = append(stores, c)
	}
	if err != nil {
		return err
	}
	return work(cluster, stores)
}

// measure runs the workloads on a new cluster, and adds to samples.
func measure(ctx context.Context, s system, workloads []bench.Workload, o options, dir string, samples map[cell][]sample) error {
	return s.whileRunning(ctx, dir, func(cluster *procs.Cluster, stores []bench.Store) error {
		return runWorkloads(ctx, s, cluster, stores, workloads, o, samples)
	})
}

func runWorkloads(ctx context.Context, s system, cluster *procs.Cluster, stores []bench.Store, workloads []bench.Workload, o options, samples map[cell][]sample) error {
	b, err := bench.Load(ctx, stores, o.records)
	if err != nil {
		return err
	}
	for _, w := range workloads {
		if !s.runs(w) {
			continue
		}
		take := takeSample
		if s.name == kindredName {
			take = takeKindredSample
		}
		got, err := take(ctx, cluster, b, w, o.duration)
		if errors.Is(err, errors.ErrUnsupported) {
			continue
		}
		if err != nil {
			return err
		}
		log.Printf("  %-18s %8.0f/s", w.Name, got.PerSecond())
		samples[cell{w.Name, s.name}] = append(samples[cell{w.Name, s.name}], got)
	}
	if s.forgets {
		return nil
	}
	return b.Audit(ctx)
}

func (s system) runs(w bench.Workload) bool {
	if w.Contended {
		return !s.forgets && s.name != emulatorName
	}
	return !w.Probe || s.name == kindredName
}

func crashes(cluster *procs.Cluster) (err error) {
	for _, n := range cluster.Nodes() {
		err = errors.Join(err, n.Crashed())
	}
	return err
}

func takeSample(ctx context.Context, cluster *procs.Cluster, b *bench.Bench, w bench.Workload, duration time.Duration) (sample, error) {
	warmUp := duration / 5
	// The limit is no deadline, which clients would send with every call.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(warmUp+duration+stallTimeout, cancel).Stop()
	if _, err := b.Run(ctx, w, warmUp); err != nil {
		return sample{}, err
	}
	s, err := usage(cluster)
	if err != nil {
		return s, err
	}
	before := s
	result, err := b.Run(ctx, w, duration)
	if err != nil {
		return s, err
	}
	if s, err = usage(cluster); err != nil {
		return s, err
	}
	s.Result, s.records = result, b.Records()
	s.serverCPU -= before.serverCPU
	s.clientCPU -= before.clientCPU
	for _, n := range cluster.Nodes() {
		size, err := folderSize(n.DataDir)
		if err != nil {
			return s, err
		}
		s.disk += size
	}
	return s, nil
}

// usage returns processor time so far, and the nodes' resident memory.
func usage(cluster *procs.Cluster) (s sample, err error) {
	for _, n := range cluster.Nodes() {
		cpu, memory, err := processUsage(n.PID())
		if err != nil {
			return s, err
		}
		s.serverCPU += cpu
		s.memory += memory
	}
	s.clientCPU, _, err = processUsage(os.Getpid())
	return s, err
}

func processUsage(pid int) (cpu time.Duration, resident int64, err error) {
	p := process.Process{Pid: int32(pid)}
	times, err := p.Times()
	if err != nil {
		return 0, 0, err
	}
	memory, err := p.MemoryInfo()
	if err != nil {
		return 0, 0, err
	}
	return time.Duration((times.User + times.System) * float64(time.Second)), int64(memory.RSS), nil
}

func folderSize(dir string) (size int64, err error) {
	err = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil // a running store deletes files
		}
		if err == nil && info.Mode().IsRegular() {
			size += info.Size()
		}
		return err
	})
	return size, err
}
