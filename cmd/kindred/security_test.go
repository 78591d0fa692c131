//go:build unix

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/datastore"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/server/certs"
	"github.com/kindred-db/kindred/internal/testkit/procs"
)

func TestListeningBeyondLoopbackNeedsProtectionOrConsent(t *testing.T) {
	for addr, loopback := range map[string]bool{
		"127.0.0.1:1": true, "127.8.9.1:1": true, "[::1]:1": true, "localhost:1": true,
		":1": false, "0.0.0.0:1": false, "[::]:1": false, "192.0.2.1:1": false,
	} {
		for flags, allowed := range map[securityFlags]bool{{}: loopback, {insecure: true}: true, {certsDir: "certs"}: true} {
			if err := flags.allowListening("--listen", addr); (err == nil) != allowed {
				t.Errorf("%s with %+v gave %v", addr, flags, err)
			}
		}
	}
	// Were a check missing, the ended context would stop the command at once.
	ended, end := context.WithCancel(t.Context())
	end()
	serve := []string{"serve", "--bootstrap-expect", "1", "--data-dir", t.TempDir(), "--listen", "127.0.0.1:0", "--peer-listen", "127.0.0.1:0"}
	for _, args := range [][]string{append(serve[:len(serve):len(serve)], "--listen"), append(serve, "--peer-listen"), {"dev", "--in-memory", "--listen"}} {
		_, err := execute(ended, append(args, "192.0.2.1:1")...)
		if text := fmt.Sprint(err); !strings.Contains(text, "--certs-dir") || !strings.Contains(text, "--insecure") {
			t.Errorf("%v gave %v", args, err)
		}
	}
	if _, err := execute(ended, "proxy", "--addr", "127.0.0.1:1", "--listen", "192.0.2.1:1"); !strings.Contains(fmt.Sprint(err), "beyond loopback") {
		t.Errorf("the proxy gave %v", err)
	}
}

func TestEveryCommandThatDialsTakesCredentials(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.Flag("addr") != nil && (cmd.Flag("ca") == nil || cmd.Flag("token-file") == nil) {
			t.Errorf("%s takes --addr, but not --ca and --token-file", cmd.CommandPath())
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	root, _ := newRoot()
	visit(root)
}

// securedCluster is three processes, set up by the commands in docs/security.md.
type securedCluster struct {
	*procs.Cluster
	dir, ca, binary string
}

func startSecured(t *testing.T) *securedCluster {
	c := &securedCluster{dir: t.TempDir()}
	c.ca = c.path("certs", certs.CAFile)
	_, err := execute(t.Context(), "certs", "--dir", c.path("certs"), "n1", "n2", "n3")
	noError(t, err)
	trust, err := certs.Trust(c.ca)
	noError(t, err)
	c.binary, err = procs.Build(t.Context(), t.TempDir())
	noError(t, err)
	c.Cluster, err = procs.Start(t.Context(), procs.Config{
		Binary: c.binary, Dir: c.dir, Nodes: 3, TLS: trust, Flags: []string{"--log-level", "debug", "--group-commit-rate", "0"},
		Env: func(n *procs.Node) []string { return []string{"KINDRED_CERTS_DIR=" + c.path("certs", n.Name)} },
	})
	noError(t, err)
	t.Cleanup(c.Close)
	return c
}

func (c *securedCluster) path(names ...string) string {
	return filepath.Join(c.dir, filepath.Join(names...))
}

// createToken returns the new token's file.
func (c *securedCluster) createToken(t *testing.T, name string, flags ...string) string {
	token, err := execute(t.Context(), append([]string{"token", "create", name, "--addr", c.Node(0).Addr, "--ca", c.ca}, flags...)...)
	noError(t, err)
	noError(t, os.WriteFile(c.path(name+".token"), []byte(token), 0o600))
	return c.path(name + ".token")
}

func TestASecuredCluster(t *testing.T) {
	c := startSecured(t)
	clusterKey := c.path("certs", "n2", certs.ClusterKeyFile)
	lost := c.createToken(t, "root", "--role", "admin", "--cluster-key", clusterKey)
	shop := c.createToken(t, "shop", "--role", "writer", "--project", "shop", "--expires", "90d", "--token-file", lost)
	root := c.createToken(t, "root2", "--role", "admin", "--cluster-key", clusterKey)

	t.Run("commands say what is missing", func(t *testing.T) {
		for _, step := range []struct {
			args []string
			want string
		}{
			{[]string{"token", "revoke", "root", "--ca", c.ca, "--token-file", root}, "Revoked token root"},
			{[]string{"token", "list", "--ca", c.ca, "--token-file", root}, "shop   writer  shop"},
			{[]string{"ready", "--ca", c.ca}, "<nil>"},
			{[]string{"config"}, "--ca"},
			{[]string{"get", "--project", "shop", "A, 1"}, "--ca"},
			{[]string{"get", "--project", "shop", "A, 1", "--token-file", root}, "--ca"},
			{[]string{"bench"}, "--ca"},
			{[]string{"config", "--token-file", root}, "--ca"},
			{[]string{"config", "--ca", c.ca}, "--token-file"},
			{[]string{"config", "--ca", c.ca, "--token-file", lost}, "revoked"},
			{[]string{"config", "--ca", c.ca, "--token-file", shop}, "limited to projects"},
			{[]string{"config", "--ca", c.ca, "--token-file", root}, "classic"},
		} {
			if out, err := execute(t.Context(), append(step.args, "--addr", c.Node(1).Addr)...); !strings.Contains(fmt.Sprint(out, err), step.want) {
				t.Errorf("%v gave %q and %v", step.args, out, err)
			}
		}
	})
	proxy := c.startProxy(t, c.ca, shop)
	t.Run("an unchanged client outlives each node through the proxy", func(t *testing.T) { c.killEachUnderLoad(t, proxy) })
	t.Run("the manual and the deployment files name the metrics that exist", func(t *testing.T) { c.checkMetricNames(t, root, proxy) })
	t.Run("files are private, and logs and data hold no secret", func(t *testing.T) { c.inspectFiles(t, clusterKey, lost, shop, root) })
}

func (c *securedCluster) startProxy(t *testing.T, ca, tokenFile string) (addr string) {
	addr = c.Node(0).SpareAddr
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() {
		_, err := execute(ctx, "proxy", "--listen", addr, "--addr", strings.Join(c.Addrs(), ","), "--ca", ca, "--token-file", tokenFile, "--log-level", "error")
		stopped <- err
	}()
	t.Cleanup(func() {
		stop()
		noError(t, <-stopped)
	})
	deadline := time.Now().Add(time.Minute)
	for ; dial.Ready(ctx, addr) != nil; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal(dial.Ready(ctx, addr))
		}
	}
	return addr
}

// killEachUnderLoad has clients insert and read back. A kill may leave each client one insert in doubt, and nothing else may fail.
func (c *securedCluster) killEachUnderLoad(t *testing.T, proxyAddr string) {
	const clients = 4
	type order struct{ Serial int64 }
	t.Setenv("DATASTORE_EMULATOR_HOST", proxyAddr)
	client, err := datastore.NewClient(t.Context(), "shop")
	noError(t, err)
	defer client.Close()

	var sent, done, inDoubt atomic.Int64
	var finished atomic.Bool
	load, ctx := errgroup.WithContext(t.Context())
	for range clients {
		load.Go(func() error {
			for !finished.Load() {
				key, err := client.Put(ctx, datastore.IncompleteKey("Order", nil), &order{sent.Add(1)})
				if strings.Contains(fmt.Sprint(err), "may or may not have been applied") {
					inDoubt.Add(1)
					continue
				}
				if err == nil {
					err = client.Get(ctx, key, &order{})
				}
				if err != nil {
					return err
				}
				done.Add(1)
			}
			return nil
		})
	}
	carryOn := func() {
		for goal := done.Load() + 50; done.Load() < goal && ctx.Err() == nil; {
			time.Sleep(time.Millisecond)
		}
	}
	for _, n := range c.Nodes() {
		carryOn()
		n.Kill()
		carryOn()
		noError(t, errors.Join(n.Start(), n.WaitReady(t.Context())))
	}
	finished.Store(true)
	noError(t, load.Wait())

	var orders []order
	_, err = client.GetAll(t.Context(), datastore.NewQuery("Order"), &orders)
	noError(t, err)
	serials := map[order]bool{}
	for _, o := range orders {
		serials[o] = true
	}
	if len(serials) != len(orders) || inDoubt.Load() > clients*3 {
		t.Errorf("%d inserts were applied twice, and %d left in doubt", len(orders)-len(serials), inDoubt.Load())
	}
}

// checkMetricNames is for a cluster and a proxy that have served calls, and a token that expires: only those have every metric.
func (c *securedCluster) checkMetricNames(t *testing.T, tokenFile, proxy string) {
	node, err := credentialFlags{c.ca, tokenFile}.reach(c.Node(0).Addr)
	noError(t, err)
	served, name := metricsOf(t, node)+metricsOf(t, dial.Target{Addr: proxy}), regexp.MustCompile(`\bkindred_[a-z_]+`)
	for _, file := range []string{"docs/monitoring.md", "docs/production.md", "deploy/alerts.yml", "deploy/dashboard.json"} {
		text, err := os.ReadFile("../../" + file)
		noError(t, err)
		for _, used := range name.FindAllString(string(text), -1) {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + used + `[ {]`).MatchString(served) {
				t.Errorf("%s names %s, which is no metric", file, used)
			}
		}
	}
}

func (c *securedCluster) inspectFiles(t *testing.T, clusterKey string, tokenFiles ...string) {
	c.KillAll()
	key, err := certs.ReadClusterKey(clusterKey)
	noError(t, err)
	secrets := []string{key.Keyholder(), "PRIVATE KEY"}
	for _, path := range append(tokenFiles, clusterKey) {
		secret, err := certs.ReadSecret(path)
		noError(t, err)
		secrets = append(secrets, secret)
	}
	noError(t, filepath.Walk(c.dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == c.dir {
			return err
		}
		if info.Mode().Perm()&0o077 != 0 && info.Size() > 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		if info.IsDir() || strings.HasPrefix(path, c.path("certs")) || strings.HasSuffix(path, ".token") {
			return nil
		}
		data, err := os.ReadFile(path)
		for i, secret := range secrets {
			if bytes.Contains(data, []byte(secret)) {
				t.Errorf("%s holds secret number %d", path, i)
			}
		}
		return err
	}))
}
