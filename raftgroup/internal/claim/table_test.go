package claim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/peer"
)

const (
	x, y Key = 1, 2

	patience = 5 * time.Second
)

// leader has one group's claims. Transaction n is on node n, and is the older for a lower n. Submissions are their requests' names.
type leader struct {
	*Table[string]
	t    *testing.T
	now  time.Duration
	down []peer.NodeID
}

func newLeader(t *testing.T) *leader {
	l := &leader{t: t}
	l.Table = NewTable[string](func(node peer.NodeID) bool { return !slices.Contains(l.down, node) })
	return l
}

func transaction(n int) Owner {
	return Owner{Node: peer.NodeID(n), ID: uint64(n), Age: hlc.Timestamp(n)}
}

func plain(n int) Owner { return Owner{Node: peer.NodeID(n), Age: hlc.Timestamp(n)} }

func (l *leader) ask(o Owner, kind Kind, keys ...Key) *leader {
	name := fmt.Sprint([]string{Read: "read", Write: "write", Pass: "pass", Release: "release"}[kind], int(o.Node))
	l.Submit("g", &Request{Kind: kind, Owner: o, Patience: patience, Keys: keys}, name, l.now)
	return l
}

func (l *leader) after(d time.Duration) *leader {
	l.now += d
	l.Tick(l.now)
	return l
}

// want requires the verdicts since the last call, less those that say to wait.
func (l *leader) want(verdicts string) {
	l.t.Helper()
	var got []string
	for _, d := range l.Decisions {
		if d.Verdict != Waiting {
			got = append(got, d.Submission+[]string{Granted: "", GrantedShared: " shared", Refused: " refused", Dismissed: " dismissed"}[d.Verdict])
		}
	}
	l.Decisions = nil
	if got := strings.Join(got, ", "); got != verdicts {
		l.t.Fatalf("decided %q, want %q", got, verdicts)
	}
}

// concede requires one demand, and answers it.
func (l *leader) concede(want Demand, c Concession) *leader {
	l.t.Helper()
	asks := l.Asks
	l.Asks = nil
	if len(asks) != 1 || asks[0].Node != peer.NodeID(want.Holder) || asks[0].Share != want.Share || asks[0].Older != want.Older || asks[0].Overdue != want.Overdue {
		l.t.Fatalf("demanded %+v, want %+v", asks, want)
	}
	l.Concede(asks[0].Demand, c, l.now)
	return l
}

func TestAWriteWaitsOnlyForItsOwnKeys(t *testing.T) {
	l := newLeader(t)
	l.ask(transaction(2), Read, x).want("read2")
	l.ask(plain(1), Pass, x).want("")
	l.ask(plain(3), Pass, y).want("pass3")
	l.ask(transaction(2), Release).want("release2, pass1")
}

func TestAPlainWriteTakesNothingAndGivesUp(t *testing.T) {
	l := newLeader(t)
	l.ask(transaction(2), Read, x).ask(plain(1), Pass, x).want("read2")
	l.after(patience-1).concede(Demand{Holder: 2}, Concession{Gives: Keeps}).want("")
	l.after(1).want("pass1 refused")
	l.ask(transaction(2), Pass, x).want("pass2")
	if want := (Totals{Waits: 1, Waited: patience, Refusals: 1}); l.Totals != want || l.AnyWaiting() {
		t.Errorf("the totals are %+v, want %+v", l.Totals, want)
	}
}

func TestAHolderGoesAheadOfAPlainWriteThatWaitsForIt(t *testing.T) {
	l := newLeader(t)
	l.ask(transaction(2), Read, x).ask(plain(1), Pass, x, y).ask(transaction(3), Read, y).want("read2")
	l.ask(transaction(2), Pass, x, y).want("pass2, pass1, read3")
}

func TestAWaiterIsToldSoAtOnceAndThenAgain(t *testing.T) {
	l := newLeader(t)
	l.ask(transaction(1), Read, x).want("read1")
	l.ask(plain(2), Pass, x).after(ReminderInterval - 1).after(1)
	l.Remind("g", func(s string) bool { return s == "pass2" })
	if want := slices.Repeat([]Decision[string]{{"g", "pass2", Waiting}}, 3); !slices.Equal(l.Decisions, want) {
		t.Errorf("decided %v, want %v", l.Decisions, want)
	}
}

func TestWaitersAreServedOldestFirst(t *testing.T) {
	l := newLeader(t)
	l.ask(transaction(1), Read, x).ask(transaction(5), Read, x).ask(plain(4), Pass, x).ask(transaction(3), Read, x).want("read1")
	l.ask(transaction(1), Pass, x).want("pass1, read3")
	l.ask(transaction(3), Pass, x).want("pass3, pass4, read5")
}

func TestNewReadersDoNotStarveAWriter(t *testing.T) {
	l := newLeader(t)
	l.heat.noteOnlyRead(x)
	l.ask(transaction(1), Read, x).ask(plain(2), Pass, x).ask(transaction(3), Read, x).want("read1 shared")
	l.ask(transaction(1), Release).want("release1, pass2, read3 shared")
}

func TestAReaderJoinsAnotherOnlyWithItsConsent(t *testing.T) {
	l := newLeader(t)
	l.ask(transaction(1), Read, x).ask(transaction(2), Read, x).want("read1")
	l.after(250 * time.Millisecond).want("")
	l.concede(Demand{Holder: 1, Share: true}, Concession{Gives: Shares}).want("read2 shared")
	l.ask(transaction(3), Read, x).want("read3 shared")
}

func TestAKeyThatItsReadersWriteIsNotSharedUntilTheyCeaseTo(t *testing.T) {
	l := newLeader(t)
	l.ask(transaction(1), Read, x).ask(transaction(2), Read, x).ask(transaction(1), Pass, x).want("read1, pass1, read2")
	l.ask(transaction(3), Read, x).after(time.Second).concede(Demand{Holder: 2}, Concession{}).want("")
	for n := 2; n < 2+hottest; n++ {
		l.ask(transaction(n), Release).ask(transaction(n+2), Read, x).want(fmt.Sprintf("release%d, read%d", n, n+1))
	}
	l.ask(transaction(10), Release).ask(transaction(12), Read, x).want("release10, read11 shared, read12 shared")
}

func TestAnOlderTransactionPressesAYoungerAndNeverTheReverse(t *testing.T) {
	l := newLeader(t)
	l.ask(transaction(1), Write, x).ask(transaction(2), Write, y).want("write1, write2")
	l.ask(transaction(2), Write, x).after(time.Second).concede(Demand{Holder: 1}, Concession{}).want("")
	l.ask(transaction(1), Write, y).concede(Demand{Holder: 2, Older: true}, Concession{Gives: Keeps}).want("")
	l.after(grace)
	l.Asks = slices.DeleteFunc(l.Asks, func(a Ask) bool { return a.Holder == 1 })
	l.concede(Demand{Holder: 2, Older: true, Overdue: true}, Concession{Gives: Yields}).want("write1")
}

func TestAConcessionDoesNotCoverAGrantMadeSince(t *testing.T) {
	l := newLeader(t)
	l.ask(transaction(2), Read, x).ask(transaction(1), Write, x).want("read2")
	l.Submit("g", &Request{Kind: Read, Owner: transaction(2), Try: 1, Keys: []Key{x}}, "again", l.now)
	l.concede(Demand{Holder: 2, Older: true}, Concession{Gives: Yields}).want("again")
}

func TestTheClaimsOfAnAbandonedTransactionGo(t *testing.T) {
	for name, abandon := range map[string]func(*leader){
		"its node is down":     func(l *leader) { l.down = []peer.NodeID{1}; l.after(1) },
		"its node knows none":  func(l *leader) { l.after(checkInterval).concede(Demand{Holder: 1}, Concession{Gives: Ended}) },
		"it is past all lives": func(l *leader) { l.holders.byKey[x].since = -lifetime; l.after(1) },
	} {
		t.Run(name, func(t *testing.T) {
			l := newLeader(t)
			l.ask(transaction(1), Read, x).ask(plain(2), Pass, x).want("read1")
			abandon(l)
			l.want("pass2")
			if l.after(SweepInterval); l.AnyHeld() || l.AnyWaiting() {
				t.Error("the table still needs ticks")
			}
		})
	}
}

func TestWaitersLeaveWithTheirTransactionsNodesAndLeader(t *testing.T) {
	l := newLeader(t)
	l.ask(transaction(1), Write, x).ask(transaction(2), Read, x).ask(transaction(3), Read, x).ask(plain(4), Pass, x).want("write1")
	want := Wait{Group: "g", Waiter: plain(4), Holder: transaction(1), Writes: true, Waited: 7, Held: 7}
	if waits := l.Waits(7); len(waits) != 3 || waits[2] != want {
		t.Errorf("the waits are %+v, want three that end with %+v", waits, want)
	}
	l.ask(transaction(2), Release).want("release2, read2 refused")
	l.down = []peer.NodeID{3}
	l.after(1).want("read3 dismissed")
	l.Dismiss("g", l.now)
	l.want("pass4 dismissed")
}

func TestTheTableIsBounded(t *testing.T) {
	l := newLeader(t)
	keys := make([]Key, maxHolds)
	for i := range keys {
		keys[i] = Key(i)
	}
	l.ask(transaction(1), Read, keys...).ask(transaction(2), Read, maxHolds).want("read1, read2 shared")
	l.ask(plain(3), Pass, maxHolds).want("pass3")

	l.ask(plain(3), Pass, x)
	line := l.lines["g"]
	line.waiters = slices.Repeat(line.waiters, maxLine)
	l.ask(plain(4), Pass, x).want("pass4 refused")
}
