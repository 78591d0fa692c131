package cut

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/peertest"
	"github.com/kindred-db/kindred/raftgroup/internal/progress"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// model is three nodes, of which the first takes cuts. Requests and replies wait until the test delivers them.
type model struct {
	*Taker[int]
	view    peertest.View
	seats   *seating.Table
	now     time.Duration
	nodes   map[peer.NodeID]*modelNode
	flying  []message
	answers map[int]answer
}

type modelNode struct {
	Holds
	clock   hlc.Timestamp
	version uint64
	listed  Listings
}

// message is a request to a node, or with a reply one from it. Like a frame, it carries its sender's clock.
type message struct {
	node    peer.NodeID
	clock   hlc.Timestamp
	request Request
	reply   *Reply
}

type answer struct {
	at   hlc.Timestamp
	err  error
	when time.Duration
}

func layoutWithout(out ...peer.NodeID) seating.Layout {
	seats := []peer.NodeID{1, 2, 3}
	return seating.Layout{{Epoch: 1, Seats: seats}, {Epoch: 1, Seats: seats, Out: out}}
}

func newModel(layout seating.Layout) *model {
	m := &model{view: peertest.View{Self: 1}, nodes: map[peer.NodeID]*modelNode{}, answers: map[int]answer{}}
	m.seats = seating.NewTable(layout, nil, &m.view, nil)
	for id := range peer.NodeID(3) {
		m.nodes[id+1] = &modelNode{clock: 100, version: m.seats.Version}
	}
	m.Taker = NewTaker[int](m, m.seats, 0)
	return m
}

func (m *model) Clock() hlc.Timestamp { return m.nodes[1].clock }

func (m *model) Ask(to peer.NodeID, q Request) {
	m.flying = append(m.flying, message{node: to, clock: m.Clock(), request: q})
}

func (m *model) Answer(reader int, at hlc.Timestamp, err error) {
	m.answers[reader] = answer{at, err, m.now}
}

func (m *model) timing() progress.Timing { return progress.Timing{Now: m.now} }

func (m *model) join(reader int) { m.Join(reader, false, m.timing()) }

func (m *model) tick() { m.Tick(m.timing(), func(int) bool { return false }) }

func (m *model) deliver(msg message) {
	if msg.reply != nil {
		m.nodes[1].clock = max(m.nodes[1].clock, msg.clock)
		m.OnReply(msg.node, msg.reply, m.timing())
		return
	}
	n := m.nodes[msg.node]
	n.clock = max(n.clock, msg.clock)
	n.Take(1, &msg.request, m.now)
	m.flying = append(m.flying, message{node: msg.node, clock: n.clock, reply: &Reply{msg.request.Round, n.Applied(), n.clock, n.version, n.listed}})
}

// round delivers the requests in flight, and then their replies.
func (m *model) round() {
	for range 2 {
		flying := m.flying
		m.flying = nil
		for _, msg := range flying {
			m.deliver(msg)
		}
	}
}

func (m *model) rounds(reader int) (count int) {
	for ; len(m.flying) > 0 && m.answers[reader] == (answer{}); count++ {
		m.round()
	}
	return count
}

func (m *model) applyAt(id peer.NodeID, stamp hlc.Timestamp) {
	n := m.nodes[id]
	n.clock = max(n.clock, stamp)
	n.NoteApplied(stamp)
}

func (m *model) wantCut(t *testing.T, reader int, at hlc.Timestamp, rounds int) {
	t.Helper()
	if took, got := m.rounds(reader), m.answers[reader]; got.at != at || got.err != nil || took != rounds {
		t.Fatalf("reader %d got %d, %v after %d more rounds, want %d after %d", reader, got.at, got.err, took, at, rounds)
	}
}

func TestReadersShareACutUntilItsSecondRoundBegins(t *testing.T) {
	m := newModel(layoutWithout())
	m.join(1)
	m.join(2)
	if len(m.flying) != 3 {
		t.Fatalf("two readers sent %d requests to three nodes", len(m.flying))
	}
	m.round()
	m.nodes[1].clock = 110
	m.join(3)
	m.wantCut(t, 1, 100, 1)
	m.wantCut(t, 2, 100, 0)
	m.wantCut(t, 3, 110, 1)
	for id, n := range m.nodes {
		if n.Any() || m.Busy() {
			t.Errorf("the readers were answered while node %d still held entries back", id)
		}
	}
}

func TestACutRisesToWhatHasBeenAppliedAndWaitsForEveryClockToPassThat(t *testing.T) {
	m := newModel(layoutWithout())
	m.applyAt(3, 150)
	m.join(1)
	m.round()
	if n := m.nodes[3]; n.Delays(150) || !n.Delays(151) {
		t.Error("the node that is ahead does not hold from what it has applied")
	}
	m.wantCut(t, 1, 150, 2)
	if clock := m.nodes[2].clock; clock < 150 {
		t.Errorf("a node may still stamp from %d", clock)
	}
}

// The node's hold has run out, or it has restarted and answers for all up to its clock.
func TestACutStartsAgainIfSomethingLaterIsAppliedBetweenItsRounds(t *testing.T) {
	m := newModel(layoutWithout())
	m.join(1)
	m.round()
	m.applyAt(2, 101)
	m.wantCut(t, 1, 101, 3)
}

func TestHoldsDoubleOnEachRetryUpToACap(t *testing.T) {
	m := newModel(layoutWithout())
	m.join(1)
	for want := shortestHold; want < 4*longestHold; want *= 2 {
		if got := m.flying[len(m.flying)-1].request.Hold; got != min(want, longestHold) {
			t.Fatalf("the hold is for %v, want %v", got, min(want, longestHold))
		}
		m.round()
		m.applyAt(2, m.Clock()+1)
		m.round()
	}
}

func TestHoldsOutlastRecentCuts(t *testing.T) {
	const roundTime = 40 * time.Millisecond
	m := newModel(layoutWithout())
	for reader := range 10 {
		for m.join(reader); len(m.flying) > 0; m.round() {
			m.now += roundTime
		}
	}
	m.join(10)
	if hold := m.flying[0].request.Hold; hold < 4*roundTime {
		t.Errorf("after cuts of %v, a hold is for %v", 2*roundTime, hold)
	}
}

func TestACutNeedsEveryNodeThatMayStamp(t *testing.T) {
	for name, c := range map[string]struct {
		out     []peer.NodeID
		prepare func(*model)
		want    error
	}{
		"down":              {nil, func(m *model) { m.view.Down = []peer.NodeID{3} }, ErrNodeMissing},
		"shut out":          {[]peer.NodeID{3}, func(*model) {}, ErrNodeMissing},
		"in another layout": {nil, func(m *model) { m.nodes[3].version++ }, seating.ErrLayoutChanged},
		"absent for good": {[]peer.NodeID{3}, func(m *model) {
			m.view.Down = []peer.NodeID{3}
			m.seats.CloseAbsences(m.view.Down)
		}, nil},
	} {
		m := newModel(layoutWithout(c.out...))
		c.prepare(m)
		m.join(1)
		m.rounds(1)
		if got, answered := m.answers[1]; !answered || !errors.Is(got.err, c.want) {
			t.Errorf("with a node %s, the reader got %+v, want %v", name, got, c.want)
		}
	}
}

func TestACutGivesUpOnANodeThatIsUpAndSilent(t *testing.T) {
	m := newModel(layoutWithout())
	for m.join(1); m.Busy(); m.tick() {
		m.flying = slices.DeleteFunc(m.flying, func(msg message) bool { return msg.node == 3 })
		m.round()
		m.now += time.Second
	}
	err := m.answers[1].err
	if silence, _ := errors.AsType[SilenceError](err); !errors.Is(err, ErrNodeMissing) || !slices.Equal(silence.Nodes, []peer.NodeID{3}) {
		t.Errorf("the reader got %#v", err)
	}
}

// entry is stamped at one moment, and applied at a later one or, if that is zero, not yet.
type entry struct {
	leader           peer.NodeID
	stamp            hlc.Timestamp
	stamped, applied time.Duration
}

// Clocks jump, messages are late, lost and repeated, and holds end early. Each cut must still have its instant.
func TestEveryCutHasAnInstantWithinItsCall(t *testing.T) {
	const step, readers = 100 * time.Microsecond, 40
	answered := 0
	for seed := range uint64(100) {
		random, m := rand.New(rand.NewPCG(seed, 0)), newModel(layoutWithout())
		var entries []*entry
		var joined []time.Duration
		for m.now = step; len(joined) < readers || m.Busy(); m.now += step {
			id := peer.NodeID(1 + random.IntN(3))
			n := m.nodes[id]
			n.Expire(m.now)
			switch roll := random.IntN(100); {
			case roll < 2 && len(joined) < readers:
				joined = append(joined, m.now)
				m.join(len(joined) - 1)
			case roll < 4:
				n.clock += 50
			case roll < 5:
				n.Expire(m.now + longestHold)
			case roll < 15:
				n.clock++
				entries = append(entries, &entry{leader: id, stamp: n.clock, stamped: m.now})
			case roll < 35:
				if i := slices.IndexFunc(entries, func(e *entry) bool { return e.leader == id && e.applied == 0 }); i >= 0 && !n.Delays(entries[i].stamp) {
					entries[i].applied = m.now
					n.NoteApplied(entries[i].stamp)
				}
			case len(m.flying) > 0:
				i, fate := random.IntN(len(m.flying)), random.IntN(200)
				msg := m.flying[i]
				if fate != 0 {
					m.flying = slices.Delete(m.flying, i, i+1)
				}
				if fate != 1 {
					m.deliver(msg)
				}
			}
			m.tick()
		}
		for reader, began := range joined {
			cut := m.answers[reader]
			if cut.err != nil {
				continue
			}
			answered++
			earliest, latest := began, cut.when
			for _, e := range entries {
				if e.stamp <= cut.at {
					earliest = max(earliest, e.stamped)
				} else if e.applied != 0 {
					latest = min(latest, e.applied)
				}
			}
			if earliest >= latest {
				t.Fatalf("seed %d: the instant of cut %d would be after %v and before %v", seed, cut.at, earliest, latest)
			}
		}
	}
	if answered < 90*readers {
		t.Errorf("only %d readers in %d got a cut", answered, 100*readers)
	}
}
