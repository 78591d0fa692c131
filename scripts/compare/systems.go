package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/kindred-db/kindred/internal/bench"
	"github.com/kindred-db/kindred/internal/dial"
	"github.com/kindred-db/kindred/internal/procs"
)

const nodeCount = 3

// system is a store that can be measured.
type system struct {
	name, version string
	// forgets is set for a system that keeps no data to audit.
	forgets bool
	start   func(ctx context.Context, dir string) (*procs.Cluster, error)
	// connect returns connections that are ready for work.
	connect func(context.Context, *procs.Cluster) ([]connection, error)
}

type connection interface {
	bench.Store
	io.Closer
}

func findSystems(ctx context.Context, o options, dir string) ([]system, error) {
	var systems []system
	for _, name := range o.stores {
		var s system
		var err error
		switch name {
		case "kindred":
			s, err = findKindred(ctx, o, dir)
		case "etcd":
			s, err = findOther(ctx, "etcd", etcdArgs)
			s.connect = connectEtcd
		case "mongodb":
			s, err = findOther(ctx, "mongod", mongoArgs)
			s.connect = connectMongo
		case "nothing":
			s, err = findNothing()
		default:
			err = fmt.Errorf("no store is named %q; choose from kindred, etcd, mongodb, nothing", name)
		}
		if err != nil {
			return nil, err
		}
		s.name = name
		systems = append(systems, s)
	}
	return systems, nil
}

func findKindred(ctx context.Context, o options, dir string) (s system, err error) {
	binary := o.kindred
	if binary == "" {
		if binary, err = procs.Build(ctx, dir); err != nil {
			return s, err
		}
	}
	flags := append([]string{"--group-commit-rate", "0"}, strings.Fields(o.kindredFlags)...)
	return system{
		version: "serve " + strings.Join(flags, " "),
		start: func(ctx context.Context, dir string) (*procs.Cluster, error) {
			return procs.Start(ctx, procs.Config{Binary: binary, Dir: dir, Nodes: nodeCount, Flags: flags})
		},
		connect: connectDatastore,
	}, nil
}

type argsFunc = func(self *procs.Node, all []*procs.Node) []string

func starter(binary string, args argsFunc) func(context.Context, string) (*procs.Cluster, error) {
	return func(_ context.Context, dir string) (*procs.Cluster, error) {
		return procs.StartOther(binary, dir, nodeCount, args)
	}
}

func findOther(ctx context.Context, program string, args argsFunc) (system, error) {
	binary, err := exec.LookPath(program)
	if err != nil {
		return system{}, fmt.Errorf("%s is not on PATH; install it as docs/benchmark.md says, or leave it out of --stores", program)
	}
	output, err := exec.CommandContext(ctx, binary, "--version").Output()
	if err != nil {
		return system{}, fmt.Errorf("%s --version: %w", binary, err)
	}
	version, _, _ := strings.Cut(string(output), "\n")
	return system{version: strings.TrimSpace(version), start: starter(binary, args)}, nil
}

func findNothing() (system, error) {
	self, err := os.Executable()
	return system{
		version: "a gRPC server that keeps nothing, through Datastore's client",
		forgets: true,
		start:   starter(self, func(n *procs.Node, _ []*procs.Node) []string { return []string{serveNothingCommand, n.Addr} }),
		connect: connectDatastore,
	}, err
}

type datastoreConnection struct{ bench.Datastore }

func (c datastoreConnection) Close() error { return c.Client.Close() }

// connectDatastore need not wait, since the client's calls wait for a connection.
func connectDatastore(ctx context.Context, cluster *procs.Cluster) (connections []connection, _ error) {
	for _, addr := range cluster.Addrs() {
		client, err := dial.Client(context.WithoutCancel(ctx), addr, "bench")
		if err != nil {
			return connections, err
		}
		connections = append(connections, datastoreConnection{bench.Datastore{Client: client, Namespace: "bench"}})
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
