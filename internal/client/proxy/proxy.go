// Package proxy gives programs that know one plain address a whole secured
// cluster. It is a client port like a node's, whose calls go on to fit nodes.
package proxy

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"sync/atomic"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/server/transport"
)

// Config describes a proxy.
type Config struct {
	// Nodes must have the same credentials. The proxy learns of the cluster's others from them, unless OnlyGiven is set.
	Nodes     []dial.Target
	OnlyGiven bool
	// Cluster is the ID of the cluster to serve. If it is empty, the nodes must agree on one.
	Cluster string
	// API's services and readiness come from the proxy.
	API transport.Config
}

// Proxy is a running proxy.
type Proxy struct {
	given       []*upstream
	onlyGiven   bool
	learned     learned
	turn        atomic.Uint32
	uncommitted uncommitted
	// choice is nil until it is made.
	choice  atomic.Pointer[choice]
	log     *slog.Logger
	monitor *monitor
	port    *transport.Server
	tasks   *sched.Tasks
}

// Start serves listener, which it takes over. It does not wait for any node.
func Start(listener net.Listener, c Config) (*Proxy, error) {
	p := &Proxy{onlyGiven: c.OnlyGiven, tasks: sched.NewTasks(sched.Real{}), log: cmp.Or(c.API.Logger, slog.New(slog.DiscardHandler))}
	if c.Cluster != "" {
		p.choice.Store(&choice{cluster: c.Cluster})
	}
	for _, target := range c.Nodes {
		if find(p.given, target.Addr) != nil {
			continue
		}
		u, err := newUpstream(target)
		if err != nil {
			for _, u := range p.given {
				err = errors.Join(err, u.conn.Close())
			}
			return nil, errors.Join(err, listener.Close())
		}
		u.given = true
		p.given = append(p.given, u)
	}
	for _, u := range p.given {
		p.startWatching(u)
	}
	p.monitor = newMonitor(p)
	c.API.HTTP, c.API.Interceptors = append(c.API.HTTP, p.monitor.route()), append([]transport.Interceptor{p.monitor.intercept}, c.API.Interceptors...)
	s := services{p}
	c.API.Datastore, c.API.Admin, c.API.Operations, c.API.Ready = transport.AtMostOnce(s), s, s, p.Ready
	c.API.HTTP = append(c.API.HTTP, p.changesRoute())
	p.port = transport.Serve(listener, c.API)
	return p, nil
}

// Close lets running calls finish for a short time, and stops the proxy.
func (p *Proxy) Close() error {
	defer p.monitor.failures.Flush()
	defer p.tasks.Stop()
	return p.port.Close()
}
