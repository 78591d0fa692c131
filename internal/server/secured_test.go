package server_test

import (
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/devcluster"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/peer/memnet"
	"github.com/kindred-db/kindred/internal/server"
	"github.com/kindred-db/kindred/internal/server/certs"
	"github.com/kindred-db/kindred/placement"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(t *testing.T, what string, try func() error) {
	t.Helper()
	deadline := time.Now().Add(30 * time.Second)
	for err := try(); err != nil; err = try() {
		time.Sleep(2 * time.Millisecond)
		if time.Now().After(deadline) {
			t.Fatalf("waiting until %s: %v", what, err)
		}
	}
}

// secured is a set of nodes that ask for TLS and tokens.
type secured struct {
	t       *testing.T
	dir     string
	config  server.Config
	servers []*server.Server
	// engine is that of a node started by serve.
	engine kv.Engine
}

func newSecured(t *testing.T) *secured {
	log := slog.New(slog.DiscardHandler)
	s := &secured{t: t, dir: must(must(certs.OpenAuthority(t.TempDir())).Issue([]string{"n"}, time.Hour))}
	s.config = server.Config{Certs: must(certs.Load(s.dir, log)), Node: node.Config{Log: log, Settings: placement.DefaultSettings()}}
	return s
}

// dev starts nodes as kindred dev does.
func (s *secured) dev(nodes int) *secured {
	cluster := must(devcluster.Start(s.t.Context(), devcluster.Config{Nodes: nodes, Server: s.config}))
	s.t.Cleanup(func() { cluster.Close() })
	for i := range nodes {
		s.servers = append(s.servers, cluster.Server(i))
	}
	return s
}

// serve starts one node as kindred serve does.
func (s *secured) serve() *secured {
	c := s.config
	s.engine = kv.NewMemory()
	c.Node.Engine, c.Node.Sched, c.Node.Network = s.engine, sched.Real{}, new(memnet.Hub).NewNetwork()
	c.Node.Self = peer.Member{PeerAddr: "n", Founders: 1, Factor: 1}
	only := must(server.Start(must(net.Listen("tcp", "127.0.0.1:0")), c))
	s.t.Cleanup(func() { only.Close() })
	eventually(s.t, "the node is ready", only.Node.Ready)
	s.servers = append(s.servers, only)
	return s
}

func (s *secured) as(token string, node int) dial.Target {
	return dial.Target{Addr: s.servers[node].Addr, TLS: must(certs.Trust(filepath.Join(s.dir, certs.CAFile))), Token: token}
}

func (s *secured) keyholder() string { return s.config.Certs.Key.Keyholder() }

func (s *secured) mint(name, role string, projects ...string) string {
	return s.grant(opsapi.Grant{Name: name, Role: role, Projects: projects})
}

func (s *secured) grant(grant opsapi.Grant) string {
	return must(dial.Call[opsapi.NewToken](s.t.Context(), s.as(s.keyholder(), 0), http.MethodPost, opsapi.TokensPath, grant)).Token
}

func (s *secured) revoke(name string) {
	must(dial.Call[struct{}](s.t.Context(), s.as(s.keyholder(), 0), http.MethodDelete, opsapi.TokensPath+"/"+name, struct{}{}))
}
