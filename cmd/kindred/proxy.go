package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/client/proxy"
	"github.com/kindred-db/kindred/internal/server/certs"
	"github.com/kindred-db/kindred/internal/server/observe"
)

type proxyFlags struct {
	logFlags
	credentialFlags
	addrs                 []string
	listen, metricsListen string
	insecure              bool
	config                proxy.Config
}

func proxyCommand() *cobra.Command {
	var f proxyFlags
	cmd := &cobra.Command{
		Use:   "proxy",
		Short: "Give unchanged programs one loopback address for a whole cluster",
		Long: "Serve Datastore's API on loopback, with no TLS and no token, and pass each call on with both.\n\n" +
			"It learns the cluster's other nodes from those given. A call goes to one that is caught up\n" +
			"and holds its data, and moves to another when that fails.\n" +
			"A commit with no transaction is never sent twice. New contents of --ca and --token-file\n" +
			"are picked up within a second.",
		Example: "  kindred proxy --addr n1:8081,n2:8081,n3:8081 --ca ca.crt --token-file shop.token &\n" +
			"  DATASTORE_EMULATOR_HOST=127.0.0.1:8080 ./shop",
		Args: cobra.NoArgs,
		// These variables, where set, are a node's. The proxy lends its token to all who reach it.
		Annotations: map[string]string{flagsOnly: "listen insecure"},
		RunE:        func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&f.addrs, "addr", nil, "client `addresses` of one or more nodes, as host:port")
	flags.BoolVar(&f.config.OnlyGiven, "only-given", false, "dial no address but those of --addr")
	flags.StringVar(&f.config.Cluster, "cluster", "", "the `ID` of the cluster to serve, as status shows it (default: the one that all the nodes name)")
	flags.StringVar(&f.listen, "listen", "127.0.0.1:8080", "the `host:port` for programs, over gRPC and HTTP")
	flags.StringVar(&f.metricsListen, "metrics-listen", "", "also serve /metrics and /readyz, and nothing else, at this `host:port`")
	flags.BoolVar(&f.insecure, "insecure", false, "listen beyond loopback, lending the token to all who connect")
	addWebFlags(flags, &f.config.API.AllowHosts, &f.config.API.AllowOrigins)
	f.addCredentials(flags)
	f.add(flags, slog.LevelInfo)
	_ = cmd.MarkFlagRequired("addr") // It fails only for a flag that does not exist.
	return cmd
}

func (f *proxyFlags) run(ctx context.Context) error {
	if !f.insecure {
		if err := requireLoopback("--listen", f.listen, "Run a proxy beside each program, or give --insecure if the network is private."); err != nil {
			return err
		}
	}
	if len(f.addrs) == 0 {
		return usagef("give --addr the address of at least one node")
	}
	log := f.logger()
	for _, addr := range f.addrs {
		target, err := f.reach(addr)
		if err != nil {
			return err
		}
		f.config.Nodes = append(f.config.Nodes, target)
	}
	files, err := certs.FollowClient(f.ca, f.tokenFile, log)
	if err != nil {
		return err
	}
	for i := range f.config.Nodes {
		f.config.Nodes[i].Renewed = files.Latest
	}
	tracer, stopTracing, err := startTracing(ctx, "kindred-proxy", log)
	if err != nil {
		return err
	}
	defer stopTracing()
	f.config.API.Interceptors = append(f.config.API.Interceptors, observe.Spans(tracer))
	listener, err := net.Listen("tcp", f.listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	f.config.API.Logger = log
	p, err := proxy.Start(listener, f.config)
	if err != nil {
		return err
	}
	if f.metricsListen != "" {
		listener, err := net.Listen("tcp", f.metricsListen)
		if err != nil {
			return errors.Join(fmt.Errorf("--metrics-listen: %w", err), p.Close())
		}
		monitoring := &http.Server{Handler: p.Monitoring(), ReadHeaderTimeout: 10 * time.Second}
		go func() { _ = monitoring.Serve(listener) }() // It ends only by being closed.
		defer monitoring.Close()
	}
	log.Info("proxying", "DATASTORE_EMULATOR_HOST", listener.Addr().String())
	notifyWhenReady(ctx, p.Ready)
	<-ctx.Done()
	return p.Close()
}
