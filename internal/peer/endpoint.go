package peer

import (
	"sync"
	"sync/atomic"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
)

// topic says who reads a frame.
type topic uint8

const (
	topicGroups topic = iota + 1
	topicHeartbeat
	topicRequest
	topicReply
	topicCancel
)

// Endpoint is one node's end of the network. It keeps other clusters out, lets
// every frame raise the clock, knows which peers are up, and carries calls.
type Endpoint struct {
	Witness *Witness

	id      NodeID
	net     Network
	sched   sched.Scheduler
	clock   *hlc.Clock
	tasks   *sched.Tasks
	cluster atomic.Uint64
	groups  atomic.Pointer[func(from NodeID, payload []byte)]

	liveness
	calls

	mu   sync.Mutex
	self Member
}

// NewEndpoint returns an endpoint that is silent until Start.
func NewEndpoint(self Member, net Network, s sched.Scheduler, clock *hlc.Clock) *Endpoint {
	e := &Endpoint{id: self.ID, self: self, net: net, sched: s, clock: clock, tasks: sched.NewTasks(s)}
	e.Witness = &Witness{self: self.ID, lineages: map[NodeID]Lineage{}}
	e.cluster.Store(uint64(self.Cluster))
	e.incarnation = s.Random()
	e.links.Store(&linkTable{})
	e.handlers = map[string]handler{}
	e.waiting = map[uint64]*call{}
	e.serving = map[callKey]func(){}
	e.nextCall = s.Random()
	return e
}

// Start joins the network.
func (e *Endpoint) Start() error {
	if err := e.net.Start(e.Self(), e.receive); err != nil {
		return err
	}
	e.tasks.Every(HeartbeatInterval, e.beat)
	return nil
}

// Close leaves the network, and waits for the calls being served.
func (e *Endpoint) Close() error {
	e.tasks.Stop()
	return e.net.Close()
}

// ID returns this node's ID.
func (e *Endpoint) ID() NodeID { return e.id }

// Self returns what this node says of itself.
func (e *Endpoint) Self() Member {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.self
}

// Members lists the nodes that the network has found.
func (e *Endpoint) Members() []Member { return e.net.Members() }

// Enter records that this node now belongs to a cluster.
func (e *Endpoint) Enter(cluster ClusterID) {
	if ClusterID(e.cluster.Swap(uint64(cluster))) == cluster {
		return
	}
	e.mu.Lock()
	e.self.Cluster = cluster
	self := e.self
	e.mu.Unlock()
	e.net.Announce(self)
}

// OnGroups names who gets the frames sent with SendGroups. It is bound as a Receiver is.
func (e *Endpoint) OnGroups(receive func(from NodeID, payload []byte)) { e.groups.Store(&receive) }

// NewFrame returns an empty frame with room for size bytes to be appended.
func NewFrame(size int) []byte { return make([]byte, headerSize, headerSize+size) }

// SendGroups sends a frame, begun by NewFrame, to a peer's Raft groups.
func (e *Endpoint) SendGroups(to NodeID, lane Lane, frame []byte) {
	if !e.withdrawn() {
		e.send(to, lane, topicGroups, frame)
	}
}

func (e *Endpoint) send(to NodeID, lane Lane, t topic, frame []byte) {
	header{t, ClusterID(e.cluster.Load()), e.clock.Latest()}.put(frame)
	e.net.Send(to, lane, frame)
}

func (e *Endpoint) receive(from NodeID, lane Lane, frame []byte) {
	if len(frame) < headerSize {
		return
	}
	h := readHeader(frame)
	theirs, ours := h.cluster, ClusterID(e.cluster.Load())
	member := theirs == ours && ours != 0
	if !member && theirs != 0 && ours != 0 {
		return
	}
	if member {
		e.clock.Observe(h.clock)
		e.heard(from)
	}
	payload, trusted := frame[headerSize:], member && !e.withdrawn()
	switch h.topic {
	case topicGroups:
		if receive := e.groups.Load(); trusted && receive != nil {
			(*receive)(from, payload)
		}
	case topicHeartbeat:
		if member {
			e.onHeartbeat(from, payload)
		}
	case topicRequest:
		e.onRequest(from, lane, trusted, payload)
	case topicReply:
		e.onReply(payload)
	case topicCancel:
		e.onCancel(from, payload)
	}
}
