package peer

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
)

// HeartbeatInterval is the pause between heartbeats to each peer. They are most of what an idle node does.
const HeartbeatInterval = 100 * time.Millisecond

// missedBeats is how many of our own beats may pass in silence before a peer is
// down. Counting beats, not time, keeps a stalled node from blaming its peers.
const missedBeats = 3

// Vitals are the facts that a node repeats in every heartbeat.
type Vitals struct {
	// Catalog is the version of the catalog that the node has stored.
	Catalog uint64
	// Settled is a time below which the node holds no lock and no unapplied entry.
	Settled hlc.Timestamp
	// SettledUnder is the version of the layout whose seats Settled speaks for.
	SettledUnder uint64
	Watermark    Watermark
	// KeptRoots counts the new roots that the node has tried to place on itself.
	KeptRoots uint64
	Disk      Disk
}

// Disk is how a node's disk is, and what the node does about that. They travel
// together, or peers would refuse commits for a node that is about to leave them.
type Disk struct {
	Space Space
	// Stalled says that the node has been waiting for it for seconds.
	Stalled bool
	// StoodDown says that the node takes no part until its disk is better, or it is needed.
	StoodDown bool
}

// Watermark stands for all that a node's replicas had applied at some instant. Its Count rises within one Run of the node.
type Watermark struct{ Run, Count uint64 }

// Append appends the watermark to a message.
func (m Watermark) Append(b []byte) []byte {
	return wire.AppendUint(wire.AppendUint(b, m.Run), m.Count)
}

// ReadWatermark reads what Append wrote.
func ReadWatermark(r *wire.Reader) Watermark { return Watermark{r.Uint(), r.Uint()} }

// Space is how much room a node's disk has left.
type Space uint8

// The amounts of space, from the most.
const (
	SpaceAmple Space = iota
	SpaceLow
	SpaceOut
)

type liveness struct {
	// incarnation differs each time that the node starts.
	incarnation uint64
	links       atomic.Pointer[linkTable]
	roundTrip   atomic.Int64
	// stoodDown repeats the vital, for the path of every frame.
	stoodDown atomic.Bool

	vitalsMu sync.Mutex
	vitals   Vitals
	onChange func()
}

// linkTable is never changed once published.
type linkTable struct {
	byID    map[NodeID]*link
	ordered []*link
}

type link struct {
	id NodeID
	// silence counts our beats since the last frame from the peer.
	silence atomic.Int32
	// unanswered counts our beats since its last heartbeat.
	unanswered      atomic.Int64
	hearsUs         atomic.Bool
	incarnation     atomic.Uint64
	catalog         atomic.Uint64
	verifiedOurDisk atomic.Bool

	mu         sync.Mutex
	vitals     Vitals
	unheard    []NodeID
	origin     hlc.Timestamp
	theirSent  time.Duration // on their monotonic clock
	receivedAt time.Duration // on ours
	roundTrip  time.Duration
}

func (l *link) audible() bool { return l.silence.Load() <= missedBeats }
func (l *link) up() bool      { return l.audible() && l.hearsUs.Load() }

// SetPeers names the nodes to exchange heartbeats with.
func (e *Endpoint) SetPeers(ids []NodeID) {
	old, table := e.links.Load(), &linkTable{byID: map[NodeID]*link{}}
	for _, id := range ids {
		if id == e.id {
			continue
		}
		l := old.byID[id]
		if l == nil {
			l = &link{id: id}
			l.silence.Store(missedBeats + 1)
		}
		table.byID[id], table.ordered = l, append(table.ordered, l)
	}
	e.Witness.watch(ids)
	e.links.Store(table)
	for _, l := range table.ordered {
		e.sendHeartbeat(l)
	}
}

// Up reports whether frames flow both ways between this node and id. It is a
// hint that hastens work; nothing's safety rests on it.
func (e *Endpoint) Up(id NodeID) bool {
	if id == e.id {
		return true
	}
	l := e.links.Load().byID[id]
	return l != nil && l.up()
}

// Audible reports whether a peer's heartbeats arrive, as they do even between nodes that have halted.
func (e *Endpoint) Audible(id NodeID) bool {
	l := e.links.Load().byID[id]
	return id == e.id || l != nil && l.audible()
}

// Hears reports whether one node hears another, as far as its last heartbeat said.
func (e *Endpoint) Hears(listener, speaker NodeID) bool {
	if listener == e.id {
		return e.Audible(speaker)
	}
	l := e.links.Load().byID[listener]
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return !slices.Contains(l.unheard, speaker)
}

// VerifiedOurDisk reports whether a peer has said, since this node started, that it remembers no other state of its disk.
func (e *Endpoint) VerifiedOurDisk(id NodeID) bool {
	l := e.links.Load().byID[id]
	return l != nil && l.verifiedOurDisk.Load()
}

// Answers reports whether a node is up and also returns heartbeats. One that has
// forgotten this node does not, though its replies to calls may keep it up.
func (e *Endpoint) Answers(id NodeID) bool {
	l := e.links.Load().byID[id]
	return id == e.id || l != nil && l.up() && l.unanswered.Load() <= missedBeats
}

// UpToDate reports whether a peer is up, and has said that it has a version of the catalog or a later one.
func (e *Endpoint) UpToDate(id NodeID, catalog uint64) bool {
	l := e.links.Load().byID[id]
	return l != nil && l.up() && l.catalog.Load() >= catalog
}

// RoundTrip is the recent round trip to the slowest live peer, link delay included.
func (e *Endpoint) RoundTrip() time.Duration { return time.Duration(e.roundTrip.Load()) }

// Incarnation returns a number that changes when node id restarts, or zero if it is unheard of.
func (e *Endpoint) Incarnation(id NodeID) uint64 {
	if id == e.id {
		return e.incarnation
	}
	if l := e.links.Load().byID[id]; l != nil {
		return l.incarnation.Load()
	}
	return 0
}

// Vitals returns what node id last said, or zeros.
func (e *Endpoint) Vitals(id NodeID) Vitals {
	if id == e.id {
		e.vitalsMu.Lock()
		defer e.vitalsMu.Unlock()
		return e.vitals
	}
	l := e.links.Load().byID[id]
	if l == nil {
		return Vitals{}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.vitals
}

// UpdateVitals changes what this node says from its next heartbeat on.
func (e *Endpoint) UpdateVitals(update func(*Vitals)) {
	e.vitalsMu.Lock()
	defer e.vitalsMu.Unlock()
	update(&e.vitals)
}

// OnChange names, before Start, who is told when a peer comes up or learns a newer catalog, or the witness objects.
func (e *Endpoint) OnChange(notify func()) { e.onChange = notify }

func (e *Endpoint) heard(from NodeID) {
	// A silent peer is revived only by a heartbeat, which also says whether it hears us.
	if l := e.links.Load().byID[from]; l != nil && l.audible() {
		l.silence.Store(0)
	}
}

func (e *Endpoint) beat(context.Context) {
	e.clock.Now() // Frames carry the latest time, which on an idle node would grow old.
	for _, l := range e.links.Load().ordered {
		if l.audible() {
			l.silence.Add(1)
		}
		l.unanswered.Add(1)
		e.sendHeartbeat(l)
	}
	e.survey()
	e.wakeCalls()
}

// survey aligns the clock with the live peers' and finds the slowest round trip.
func (e *Endpoint) survey() {
	var origins []hlc.Timestamp
	var slowest time.Duration
	links := e.links.Load().ordered
	for _, l := range links {
		if l.audible() {
			l.mu.Lock()
			origins, slowest = append(origins, l.origin), max(slowest, l.roundTrip)
			l.mu.Unlock()
		}
	}
	e.roundTrip.Store(int64(slowest))
	// A node that has lost all its peers has nothing to check a jump against.
	if len(origins) > 0 || len(links) == 0 {
		e.clock.Align(origins)
	}
}

func (e *Endpoint) sendHeartbeat(l *link) {
	now, vitals := e.sched.Now(), e.Vitals(e.id)
	l.mu.Lock()
	echo := l.theirSent + now - l.receivedAt
	l.mu.Unlock()
	beat := heartbeat{
		incarnation: e.incarnation, sent: now, wall: hlc.FromTime(e.sched.Wall()),
		hearsYou: l.audible(), yourIncarnation: l.incarnation.Load(), echo: echo, vitals: vitals,
	}
	about := []NodeID{e.id}
	for _, other := range e.links.Load().ordered {
		if other == l || !other.up() {
			about = append(about, other.id)
		}
		if !other.audible() {
			beat.unheard = append(beat.unheard, other.id)
		}
	}
	beat.testimony = e.Witness.testify(about)
	e.send(l.id, Heartbeats, topicHeartbeat, beat.append(NewFrame(256)))
}

// withdraw takes every peer for down, and tells each why.
func (e *Endpoint) withdraw() {
	for _, l := range e.links.Load().ordered {
		l.hearsUs.Store(false)
		e.sendHeartbeat(l)
	}
	if e.onChange != nil {
		e.onChange()
	}
}

func (e *Endpoint) onHeartbeat(from NodeID, payload []byte) {
	r := wire.NewReader(payload)
	beat := readHeartbeat(r)
	l := e.links.Load().byID[from]
	if r.Err() != nil || l == nil {
		return
	}
	if e.Witness.weigh(from, beat.testimony) {
		e.withdraw()
	}
	if e.Witness.objects() {
		l.hearsUs.Store(false)
		l.silence.Store(0)
		return
	}
	if beat.yourIncarnation == e.incarnation {
		l.verifiedOurDisk.Store(true)
	}
	hearsUs, now := beat.hearsYou && beat.yourIncarnation == e.incarnation, e.sched.Now()
	hearsUs = hearsUs && !beat.vitals.Disk.StoodDown && !e.stoodDown.Load()
	restarted := l.incarnation.Swap(beat.incarnation) != beat.incarnation
	wasAudible, wasUp := l.audible() && !restarted, l.up() && !restarted

	l.mu.Lock()
	l.unheard = beat.unheard
	l.vitals, l.origin, l.theirSent, l.receivedAt = beat.vitals, e.clock.Origin(beat.wall), beat.sent, now
	if hearsUs {
		// One slow beat, as after a freeze, must not stretch every timeout.
		sample := min(max(now-beat.echo, 0), 2*l.roundTrip+time.Second)
		if !wasUp {
			l.roundTrip = sample
		}
		l.roundTrip += (sample - l.roundTrip) / 4
	}
	l.mu.Unlock()
	l.silence.Store(0)
	l.unanswered.Store(0)
	l.catalog.Store(max(l.catalog.Load(), beat.vitals.Catalog))
	if !wasUp {
		e.survey() // The clock must be checked before anyone finds a majority and stamps.
	}
	l.hearsUs.Store(hearsUs)
	if !wasAudible || (hearsUs && !wasUp) {
		e.sendHeartbeat(l) // A returning peer should not wait for our next beat.
	}
	if e.onChange != nil && (hearsUs && !wasUp || beat.vitals.Catalog > e.Vitals(e.id).Catalog) {
		e.onChange()
	}
}

// Live returns those of ids that are up, in the same order.
func (e *Endpoint) Live(ids []NodeID) []NodeID {
	return slices.DeleteFunc(slices.Clone(ids), func(id NodeID) bool { return !e.Up(id) })
}
