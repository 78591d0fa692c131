package logstore

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/peertest"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

const ample = 1 << 30

var layout = seating.Layout{{Seats: []peer.NodeID{1, 2, 3}}, {Seats: []peer.NodeID{1, 2, 3}}}

func at(term, index uint64) raftlog.Position { return raftlog.Position{Term: term, Index: index} }

func entries(term uint64, data ...string) (all []raftlog.Entry) {
	for _, text := range data {
		all = append(all, raftlog.Entry{Term: term, Data: []byte(text)})
	}
	return all
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// disk remembers what a power cut would leave.
type disk struct {
	*kv.Memory
	durable *kv.Memory
}

func (d *disk) Sync() error {
	d.durable = d.Clone()
	return nil
}

type noMachine struct{}

func (noMachine) Flushing(kv.Writer) {}
func (noMachine) Flushed()           {}

// node uses a store as a host does.
type node struct {
	*Store
	t      *testing.T
	disk   *disk
	clock  *hlc.Clock
	seats  *seating.Table
	groups map[seating.GroupID]*Group
}

func open(t *testing.T, rows *kv.Memory) (*node, error) {
	n := &node{t: t, disk: &disk{Memory: rows}, clock: hlc.New(sim.NewWorld(1).NewProcess()), groups: map[seating.GroupID]*Group{}}
	var err error
	n.Store, err = Open(n.disk, n.clock, noMachine{})
	must(t, err)
	held, err := ReadHoldings(rows)
	must(t, err)
	n.seats = seating.NewTable(layout, held, &peertest.View{Self: 1}, nil)
	must(t, n.SaveHoldings(n.seats))
	return n, n.ReplayJournal(n.seats, n.group)
}

func start(t *testing.T, rows *kv.Memory) *node {
	t.Helper()
	n, err := open(t, rows)
	must(t, err)
	return n
}

func (n *node) group(id seating.GroupID) *Group {
	if n.groups[id] == nil {
		record, found, err := FindRecord(n.disk, id)
		if !found {
			record = UnbornIn(&seating.Local{})
		}
		must(n.t, err)
		n.groups[id] = new(n.NewGroup(id, 1, record))
	}
	return n.groups[id]
}

// commit appends and applies entries of term 1.
func (n *node) commit(id seating.GroupID, data ...string) *Group {
	g := n.group(id)
	g.Write(g.Log.Last(), entries(1, data...))
	g.Applied = g.Log.Last()
	g.MarkDirty()
	return g
}

func (n *node) flush() { must(n.t, n.Flush()) }

func (n *node) sync() {
	n.RequestSync()
	n.flush()
	n.BeginSync()
	must(n.t, n.disk.Sync())
	n.EndSync()
}

func (n *node) afterPowerCut() *node { return start(n.t, n.disk.durable.Clone()) }

func (n *node) rows() map[string]string {
	all := map[string]string{}
	must(n.t, kv.Scan(n.disk, nil, func(key, value []byte) error {
		all[string(key)] = string(value)
		return nil
	}))
	return all
}

func (n *node) count(space kv.Space) (rows int) {
	for key := range n.rows() {
		if key[0] == byte(space) {
			rows++
		}
	}
	return rows
}

// wantLog checks all that can be sent of a group's log, each entry as its term and then its data.
func (n *node) wantLog(id seating.GroupID, want ...string) {
	n.t.Helper()
	var got []string
	g := n.group(id)
	for index := g.FirstIndex(); index <= g.Log.Last().Index; index++ {
		e, err := g.EntryAt(index)
		must(n.t, err)
		term, err := g.TermAt(index)
		must(n.t, err)
		got = append(got, fmt.Sprintf("%d%s", term, e.Data))
	}
	if !slices.Equal(got, want) {
		n.t.Errorf("the log of %q is %v, want %v", id, got, want)
	}
}

func TestAPowerCutLeavesTheLogsAsLastSynced(t *testing.T) {
	n := start(t, kv.NewMemory())
	n.group("g").Write(at(1, 0), entries(1, "a", "b", "c"))
	n.group("h").Write(at(1, 0), entries(1, "x"))
	n.flush()
	if rows := n.count(kv.Journal); rows != 1 {
		t.Errorf("one flush wrote %d journal rows", rows)
	}
	n.group("g").Write(at(1, 1), entries(2, "d"))
	n.sync()
	n.group("g").Write(at(2, 2), entries(2, "lost"))
	n.flush()

	n = n.afterPowerCut()
	n.wantLog("g", "1a", "2d")
	n.wantLog("h", "1x")
	tails, err := ReadTails(n.disk, layout)
	if g := tails["g"]; err != nil || len(tails) != 2 || g.Last() != at(2, 2) {
		t.Errorf("ReadTails gives %v, %v", tails, err)
	}
}

func TestWhatAKilledProcessWroteIsSyncedBeforeUse(t *testing.T) {
	n := start(t, kv.NewMemory())
	n.commit("g", "a")
	n.flush()
	start(t, n.disk.Memory).afterPowerCut().wantLog("g", "1a")
}

func TestRewritingATailFreesTheOlderRows(t *testing.T) {
	n := start(t, kv.NewMemory())
	g := n.commit("g", "a")
	n.flush()
	n.commit("g", "b")
	n.flush()
	g.Rewrite()
	n.TrimJournal(g.Log.Entries[0].Row)
	n.sync()
	if rows := n.count(kv.Journal); rows != 1 {
		t.Errorf("%d journal rows are left", rows)
	}
	n.afterPowerCut().wantLog("g", "1a", "1b")
}

func TestTheJournalOfAnEarlierStayInASeatIsIgnored(t *testing.T) {
	n := start(t, kv.NewMemory())
	n.group("old").Write(at(1, 0), entries(1, "a"))
	n.flush()
	n.seats.Slots[1].Held.JournalFrom = n.JournalEnd()
	must(t, n.SaveHoldings(n.seats))
	n.group("new").Write(at(1, 0), entries(1, "b"))
	n.sync()
	n = n.afterPowerCut()
	n.wantLog("old")
	n.wantLog("new", "1b")
}

func TestADamagedJournalDoesNotOpen(t *testing.T) {
	for name, damage := range map[string]func(*node){
		"a row is cut short":           func(n *node) { n.Batch().Set(journalKey(0), []byte{9}) },
		"the applied entry is missing": func(n *node) { n.StageRecord("g", &Record{Applied: at(1, 2)}) },
	} {
		n := start(t, kv.NewMemory())
		n.commit("g", "a")
		n.flush()
		damage(n)
		n.flush()
		if _, err := open(t, n.disk.Memory); err == nil {
			t.Errorf("%s, and it opens", name)
		}
	}
}

func TestKeptEntriesOutliveTheJournal(t *testing.T) {
	n := start(t, kv.NewMemory())
	g := n.commit("g", "a", "b")
	g.Write(g.Applied, entries(2, "unapplied"))
	g.KeepApplied(ample)
	n.sync()
	n.afterPowerCut().wantLog("g", "1a", "1b", "2unapplied")
	n.TrimJournal(n.JournalEnd())
	n.sync()
	n.afterPowerCut().wantLog("g", "1a", "1b")
}

func TestAGroupThatWouldPassTheBudgetKeepsNothing(t *testing.T) {
	budget := 3 * keptSize(keptKey("g", 1), entries(1, "a")[0])
	n := start(t, kv.NewMemory())
	n.commit("g", "a", "b").KeepApplied(budget)
	n.sync()
	n = n.afterPowerCut()
	n.commit("h", "a", "b").KeepApplied(budget)
	n.flush()
	n.wantLog("g", "1a", "1b")
	n.wantLog("h")

	n.group("g").DropKept()
	n.commit("h", "c", "d", "e").KeepApplied(budget)
	n.flush()
	n.wantLog("h", "1c", "1d", "1e")
	if rows := n.count(kv.KeptEntries); rows != 3 {
		t.Errorf("%d entries are stored", rows)
	}
}

func TestDebtsAreListedBySeat(t *testing.T) {
	n := start(t, kv.NewMemory())
	for i, id := range []seating.GroupID{"a", "b", "c", "d"} {
		n.group(id).Owe(3, hlc.Timestamp(i))
	}
	n.group("c").ClearDebt(3)
	n.StageDebts(1, "asleep", 0, 1<<2)
	n.sync()
	n = n.afterPowerCut()

	owed, err := Creditors(n.disk)
	if err != nil || !slices.Equal(owed, []seating.Place{{Slot: 1, Seat: 2}, {Slot: 1, Seat: 3}}) {
		t.Fatalf("the creditors are %v, %v", owed, err)
	}
	got := map[seating.GroupID]hlc.Timestamp{}
	must(t, ScanDebts(n.disk, owed[1], "b", func(id seating.GroupID, since hlc.Timestamp) bool {
		got[id] = since
		return true
	}))
	if !maps.Equal(got, map[seating.GroupID]hlc.Timestamp{"b": 1, "d": 3}) {
		t.Errorf("the debts from b on are %v", got)
	}
	if !n.group("b").Owed.Has(3) || n.group("c").Owed.Has(3) {
		t.Error("the records disagree with the debts")
	}
}

func TestNoPowerCutUndoesAConfirmedTime(t *testing.T) {
	n := start(t, kv.NewMemory())
	now := n.clock.Now()
	check := func(when string, want bool) {
		t.Helper()
		confirmed := n.Confirmed(now)
		if bound := n.afterPowerCut().Bound(); confirmed != want || (confirmed && bound < now) {
			t.Fatalf("%s, Confirmed(%d) is %v, and the clock would restart from %d", when, now, confirmed, bound)
		}
	}
	check("at first", false)
	n.flush()
	if !n.BeginSync() {
		t.Fatal("no sync is asked for")
	}
	check("during the sync", false)
	must(t, n.disk.Sync())
	n.EndSync()
	check("after it", true)
}

func TestASyncCoversNoBoundStagedAfterItBegan(t *testing.T) {
	n := start(t, kv.NewMemory())
	n.RequestSync()
	n.flush()
	n.BeginSync()
	later := n.clock.Now().Add(time.Minute)
	n.clock.Observe(later)
	n.RequestSync()
	n.flush()
	if n.BeginSync() {
		t.Fatal("two syncs run at once")
	}
	n.EndSync()
	if n.Confirmed(later) {
		t.Error("the time is confirmed")
	}
}

func TestOnlySyncsThatBackAPromiseAreCounted(t *testing.T) {
	n := start(t, kv.NewMemory())
	for _, want := range []uint64{1, 2} {
		n.sync()
		n.RequestPromise()
		n.flush()
		n.sync()
		n = n.afterPowerCut()
		if got, err := ReadSyncs(n.disk); got != want || err != nil {
			t.Errorf("the count is %d, %v, want %d", got, err, want)
		}
	}
}

func TestAnInstallGoesOnAfterEachPowerCut(t *testing.T) {
	const ofFormatOne, abandoned = 5, 7
	for _, transfer := range []uint64{Received, ofFormatOne} {
		n := start(t, kv.NewMemory())
		n.Batch().Set(append(chunkPrefix("g", transfer), 0), []byte("a"))
		n.Batch().Set(append(chunkPrefix("g", transfer), 1), []byte("b"))
		n.Batch().Set(chunkPrefix("g", abandoned), []byte("c"))
		n.StageChunk("waiting", nil, []byte("d"))
		n.StageRecord("g", &Record{Installing: transfer})
		var got string
		for _, want := range []InstallStep{WithinChunk, ChunkInstalled, AllInstalled} {
			n.sync()
			n = n.afterPowerCut()
			must(t, n.RecoverChunks(func(id seating.GroupID) uint64 { return n.group(id).Installing }, func(id seating.GroupID) { got += string(id[:1]) }))
			if step, err := n.group("g").InstallSome(func(rows, from []byte) (resume []byte, err error) {
				got += string(rows) + string(from)
				if want == WithinChunk {
					resume = []byte("forgotten")
				}
				return resume, nil
			}); step != want || err != nil {
				t.Fatalf("the step is %d, %v, want %d", step, err, want)
			}
		}
		n.sync()
		n = n.afterPowerCut()
		if got != "wawawb" || n.group("g").Installing != 0 || n.count(kv.Incoming) != 1 {
			t.Errorf("kept and installed %q, and left %x", got, n.rows())
		}
	}
}

// The deletions are not flushed, so an install that looked from the beginning would find its first chunk again.
func TestAnInstallNeverGoesBackOverItsChunks(t *testing.T) {
	n := start(t, kv.NewMemory())
	g := n.group("g")
	for range 2 {
		n.StageChunk("g", nil, []byte("a"))
		n.StageChunk("g", []byte("k"), []byte("b"))
		n.StageChunk("g", []byte("kk"), []byte("c"))
		n.flush()
		g.BeginInstall()
		var got []string
		for g.Installing != 0 && len(got) < 10 {
			_, err := g.InstallSome(func(rows, from []byte) (resume []byte, err error) {
				got = append(got, string(rows)+string(from))
				if got[len(got)-1] == "b" {
					resume = []byte("2")
				}
				return resume, nil
			})
			must(t, err)
		}
		if want := []string{"a", "b", "b2", "c"}; !slices.Equal(got, want) {
			t.Errorf("installed %q, want %q", got, want)
		}
	}
}

func TestAnErasureLeavesNoTraceOfItsGroups(t *testing.T) {
	n := start(t, kv.NewMemory())
	n.commit("gone", "a").KeepApplied(ample)
	n.group("gone").Owe(2, 0)
	n.StageChunk("gone", nil, nil)
	survivor := n.commit("stays", "b")
	n.flush()
	must(t, n.Erase(7, "go", []*Group{survivor}))
	n.sync()
	n = n.afterPowerCut()
	for key, value := range n.rows() {
		if strings.Contains(key+value, "gone") {
			t.Errorf("row %q is left", key)
		}
	}
	n.wantLog("stays", "1b")
	if n.Erased() != 7 || n.keptBytes != 0 {
		t.Errorf("the last erasure is %d, and %d bytes count as kept", n.Erased(), n.keptBytes)
	}
}

func TestScanningGroups(t *testing.T) {
	n := start(t, kv.NewMemory())
	for _, id := range []seating.GroupID{"a", "b", "c", "d"} {
		n.StageRecord(id, &Record{State: []byte(id)})
	}
	n.flush()
	for _, c := range []struct{ start, end, stopAt, want seating.GroupID }{{"", "", "", "abcd"}, {"b", "d", "", "bc"}, {"", "", "b", "ab"}} {
		var got seating.GroupID
		must(t, ScanGroups(n.disk, c.start, c.end, func(g StoredGroup) error {
			record, err := g.Record()
			got += seating.GroupID(record.State)
			if g.ID == c.stopAt {
				return ErrStopScan
			}
			return err
		}))
		if got != c.want {
			t.Errorf("%+v: visited %s", c, got)
		}
	}
}
