package cut

import (
	"bytes"
	"testing"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// relayModel is a model seen from node 2, in a cluster that is busy with cuts.
type relayModel struct {
	*model
	relay  *Relay[int]
	orders []Order
}

func newRelayModel() *relayModel {
	m := &relayModel{model: newModel(layoutWithout())}
	m.view.Self = 2
	m.seats = seating.NewTable(layoutWithout(), nil, &m.view, nil)
	m.Taker = NewTaker[int](m, m.seats, 0)
	m.relay = NewRelay[int](m, m.Taker, 0)
	m.relay.NoteOthersCut(m.timing())
	return m
}

func (m *relayModel) Order(_ peer.NodeID, o Order) { m.orders = append(m.orders, o) }

func (m *relayModel) grant(order int, at hlc.Timestamp) {
	m.relay.OnGrant(Grant{m.orders[order].Ticket, at}, m.timing())
}

func TestAReaderJoinsOnlyAnOrderThatLeavesAfterItArrives(t *testing.T) {
	m := newRelayModel()
	for reader := range 3 {
		m.relay.Join(reader, reader == 2, m.timing())
	}
	m.grant(0, 100)
	m.grant(0, 100) // The frame is repeated.
	if len(m.answers) != 1 || m.answers[0].at != 100 {
		t.Fatalf("the first order's cut went to %v", m.answers)
	}
	m.grant(1, 110)
	if m.answers[1].at != 110 || m.answers[2].at != 110 {
		t.Errorf("the readers got %v", m.answers)
	}
	if len(m.orders) != 2 || m.orders[0].Census || !m.orders[1].Census || len(m.flying) > 0 || m.relay.Busy() {
		t.Errorf("the node sent the orders %v, and %d requests of its own", m.orders, len(m.flying))
	}
}

func TestANodeTakesItsOwnCutsOnceTheFirstFailsIt(t *testing.T) {
	for name, fail := range map[string]func(*relayModel){
		"refuses": func(m *relayModel) { m.grant(0, 0) },
		"hangs":   func(m *relayModel) { m.now += m.timing().RetryTime(0) },
		"is down": func(m *relayModel) { m.view.Down = []peer.NodeID{1} },
	} {
		m := newRelayModel()
		m.relay.Join(1, false, m.timing())
		m.relay.Join(2, false, m.timing())
		fail(m)
		m.relay.Tick(m.timing())
		m.relay.NoteOthersCut(m.timing())
		m.relay.Join(3, false, m.timing())
		m.rounds(1)
		if len(m.answers) != 3 || len(m.orders) != 1 {
			t.Errorf("when the first node %s, %d orders leave and the readers get %v", name, len(m.orders), m.answers)
		}
	}
}

func TestALoneReaderTakesItsOwnCut(t *testing.T) {
	m := newRelayModel()
	m.now += crowdTime
	m.relay.Join(1, false, m.timing())
	m.wantCut(t, 1, 100, 2)
}

func TestACensusBringsEachNodeWhatTheLastFirstRoundListedForIt(t *testing.T) {
	m := newModel(layoutWithout())
	m.applyAt(3, 150) // So there are two first rounds.
	m.nodes[1].listed = Listings{{For: 2, Groups: []byte("early")}}
	m.Join(1, true, m.timing())
	m.round()
	m.nodes[1].listed = Listings{{For: 2, Groups: []byte("a")}, {For: 3, Groups: make([]byte, longestListing)}}
	m.nodes[2].listed = Listings{{For: 1, Partial: true}, {For: 3, Groups: []byte("c")}}
	m.nodes[3].listed = Listings{{For: 2, Groups: []byte("b")}, {For: 1, Groups: []byte("d")}}
	m.round()
	for i, want := range []Listing{{For: 1, Partial: true}, {For: 2, Groups: []byte("ab")}, {For: 3, Partial: true}} {
		q := m.flying[i].request
		if got := q.Listed.For(want.For); !q.Census || q.Above != 150 || got.Partial != want.Partial || !bytes.Equal(got.Groups, want.Groups) {
			t.Errorf("node %d is sent %+v", want.For, q)
		}
	}
}

func TestAReaderWhoWantsACensusWaitsForACutThatTakesOne(t *testing.T) {
	m := newModel(layoutWithout())
	m.join(1)
	m.Join(2, true, m.timing())
	m.round()
	if last := m.flying[len(m.flying)-1].request; !last.Opens() || !last.Census {
		t.Fatalf("after the first cut's first round the taker sends %+v", last)
	}
	m.wantCut(t, 2, 100, 2)
}
