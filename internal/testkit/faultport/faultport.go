// Package faultport lets another process spoil a node's links and clock. Only a
// kindred built with the faults tag contains it, and it listens only on loopback.
package faultport

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/peer/shaped"
)

// AddrVariable names the environment variable that says where a node takes orders.
const AddrVariable = "KINDRED_FAULTS_LISTEN"

// Orders say what is to be wrong with a node.
type Orders struct {
	ClockOffset time.Duration `json:"ClockOffset"`
	// Links sets the fault on frames sent to each node named. Other links stay as they are.
	Links map[peer.NodeID]shaped.Fault `json:"Links"`
}

type skewedClock struct {
	sched.Scheduler
	offset atomic.Int64
}

func (c *skewedClock) Wall() time.Time {
	// Round drops the monotonic reading, behind which a jump would hide from Sub.
	return c.Scheduler.Wall().Round(0).Add(time.Duration(c.offset.Load()))
}

// network takes orders from Start until Close.
type network struct {
	*shaped.Network
	clock  *skewedClock
	server *http.Server
}

// Wrap returns a scheduler and a network that obey orders sent to addr.
func Wrap(addr string, s sched.Scheduler, inner peer.Network) (sched.Scheduler, peer.Network, error) {
	if parsed, err := netip.ParseAddrPort(addr); err != nil || !parsed.Addr().IsLoopback() {
		return nil, nil, fmt.Errorf("%s is %q; it must be a loopback address and a port, such as 127.0.0.1:7000", AddrVariable, addr)
	}
	clock := &skewedClock{Scheduler: s}
	return clock, &network{shaped.Wrap(inner, s, 0), clock, &http.Server{Addr: addr, ReadHeaderTimeout: time.Minute}}, nil
}

func (n *network) Start(self peer.Member, receive peer.Receiver) error {
	listener, err := net.Listen("tcp", n.server.Addr)
	if err != nil {
		return fmt.Errorf("listen for faults: %w", err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("PUT /faults", func(w http.ResponseWriter, r *http.Request) {
		var orders Orders
		if err := json.NewDecoder(r.Body).Decode(&orders); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		n.clock.offset.Store(int64(orders.ClockOffset))
		for id, fault := range orders.Links {
			n.Set(shaped.To, id, fault)
		}
		_ = json.NewEncoder(w).Encode(self.ID) // The sender notices if this fails.
	})
	n.server.Handler = routes
	go func() { _ = n.server.Serve(listener) }()
	return n.Network.Start(self, receive)
}

func (n *network) Close() error {
	_ = n.server.Close()
	return n.Network.Close()
}

var sender = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// Send gives orders to the node that takes them at addr, and returns its ID.
func Send(ctx context.Context, addr string, orders Orders) (id peer.NodeID, err error) {
	body, err := json.Marshal(orders)
	if err != nil {
		return 0, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, "http://"+addr+"/faults", bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	response, err := sender.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(response.Body) // The status is answer enough.
		return 0, fmt.Errorf("%s answers %s: %s", addr, response.Status, reason)
	}
	err = json.NewDecoder(response.Body).Decode(&id)
	return id, err
}
