package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/datastore"

	"github.com/kindred-db/kindred/internal/client/bench"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

const (
	nodeCount = 3
	// briefHistory is how long each store keeps replaced versions, so that a run pays for collecting them.
	briefHistory = 6 * time.Second
)

// The systems that the others are there to be compared with.
const (
	kindredName  = "kindred"
	emulatorName = "emulator"
)

const nothingName = "nothing"

var allStores = []string{kindredName, "etcd", "mongodb", nothingName, emulatorName, "nothing-1"}

// system is a store that can be measured.
type system struct {
	name, version string
	// forgets is set for a system that keeps no data to audit.
	forgets bool
	// subject names the system whose speed is divided by this one's.
	subject string
	start   func(ctx context.Context, dir string) (*procs.Cluster, error)
	// connect returns connections that are ready for work.
	connect func(context.Context, *procs.Cluster) ([]connection, error)
}

type connection interface {
	bench.Store
	io.Closer
}

// finder locates the programs that systems run.
type finder struct {
	options
	dir     string
	kindred func() (string, error)
}

func findSystems(ctx context.Context, o options, dir string) ([]system, error) {
	var tags []string
	if o.briefHistory {
		tags = []string{"briefhistory"}
	}
	f := finder{o, dir, sync.OnceValues(func() (string, error) { return o.binary(ctx, dir, tags...) })}
	var systems []system
	for _, name := range o.stores {
		var s system
		var err error
		switch name {
		case kindredName:
			s, err = f.findKindred()
		case "etcd":
			s, err = f.findPeer(ctx, "etcd", etcdArgs, "--auto-compaction-mode", "periodic", "--auto-compaction-retention", briefHistory.String())
			s.connect = connectEtcd
		case "mongodb":
			s, err = f.findPeer(ctx, "mongod", mongoArgs, "--setParameter", fmt.Sprint("minSnapshotHistoryWindowInSeconds=", briefHistory.Seconds()))
			s.connect = connectMongo
		case nothingName:
			s, err = findNothing(nodeCount, kindredName)
		case emulatorName:
			s, err = f.findEmulator()
		case "nothing-1":
			s, err = findNothing(1, emulatorName)
		default:
			err = fmt.Errorf("no store is named %q; choose from %s", name, strings.Join(allStores, ", "))
		}
		if err != nil {
			return nil, err
		}
		s.name = name
		systems = append(systems, s)
	}
	return systems, nil
}

func (f finder) findKindred() (system, error) {
	binary, err := f.kindred()
	if err != nil {
		return system{}, err
	}
	flags := append([]string{"--group-commit-rate", "0"}, strings.Fields(f.kindredFlags)...)
	if f.briefHistory {
		flags = append(flags, "--history", briefHistory.String())
	}
	if f.linkDelay > 0 {
		flags = append(flags, "--link-delay", f.linkDelay.String())
	}
	binary, err = withSlowSyncs(binary, f.syncDelay, f.dir)
	return system{
		version: "serve " + strings.Join(flags, " "),
		start: func(ctx context.Context, dir string) (*procs.Cluster, error) {
			return procs.Start(ctx, procs.Config{Binary: binary, Dir: dir, Nodes: nodeCount, Flags: flags})
		},
		connect: connectDatastore,
	}, err
}

func (f finder) findEmulator() (system, error) {
	binary, err := f.kindred()
	return system{
		version: "kindred emulator --no-store-on-disk, one process",
		start: starter(binary, 1, func(n *procs.Node, _ []*procs.Node) []string {
			return []string{"emulator", "--no-store-on-disk", "--host-port", n.Addr}
		}),
		connect: connectDatastore,
	}, err
}

type argsFunc = func(self *procs.Node, all []*procs.Node) []string

func starter(binary string, nodes int, args argsFunc) func(context.Context, string) (*procs.Cluster, error) {
	return func(_ context.Context, dir string) (*procs.Cluster, error) {
		return procs.StartOther(binary, dir, nodes, args)
	}
}

// findPeer finds another store. The flags cut its history short.
func (f finder) findPeer(ctx context.Context, program string, usual argsFunc, briefFlags ...string) (system, error) {
	args := usual
	if f.briefHistory {
		args = func(self *procs.Node, all []*procs.Node) []string { return append(usual(self, all), briefFlags...) }
	}
	binary, err := exec.LookPath(program)
	if err != nil {
		return system{}, fmt.Errorf("%s is not on PATH; install it as docs/benchmark.md says, or leave it out of --stores", program)
	}
	output, err := exec.CommandContext(ctx, binary, "--version").Output()
	if err != nil {
		return system{}, fmt.Errorf("%s --version: %w", binary, err)
	}
	version, _, _ := strings.Cut(string(output), "\n")
	binary, err = withSlowSyncs(binary, f.syncDelay, f.dir)
	return system{version: strings.TrimSpace(version), subject: kindredName, start: starter(binary, nodeCount, args)}, err
}

func findNothing(nodes int, subject string) (system, error) {
	self, err := os.Executable()
	return system{
		version: "a gRPC server that keeps nothing, in as many processes as " + subject,
		forgets: true,
		subject: subject,
		start:   starter(self, nodes, func(n *procs.Node, _ []*procs.Node) []string { return []string{serveNothingCommand, n.Addr} }),
		connect: connectDatastore,
	}, err
}

type datastoreConnection struct{ bench.Datastore }

func (c datastoreConnection) Close() error { return c.Client.Close() }

func connectDatastore(ctx context.Context, cluster *procs.Cluster) (connections []connection, _ error) {
	for _, addr := range cluster.Addrs() {
		client, err := dial.Client(context.WithoutCancel(ctx), addr, "bench")
		if err != nil {
			return connections, err
		}
		connections = append(connections, datastoreConnection{bench.Datastore{Client: client, Namespace: "bench"}})
		err = untilReady(ctx, cluster, func(ctx context.Context) error {
			_, err := client.GetAll(ctx, datastore.NewQuery("Ready").KeysOnly(), nil)
			return err
		})
		if err != nil {
			return connections, err
		}
	}
	return connections, nil
}

// untilReady repeats a step of starting up until it succeeds, a node dies or ctx ends.
func untilReady(ctx context.Context, cluster *procs.Cluster, step func(context.Context) error) error {
	for {
		attempt, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := step(attempt)
		cancel()
		if err == nil || ctx.Err() != nil || crashes(cluster) != nil {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}
