package progress

import (
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
)

// Notice is a seat's word, outside Raft, on how far it has applied. Every kind proves that entry committed.
type Notice struct {
	Kind    NoticeKind
	Applied raftlog.Position
}

// NoticeKind says what else a notice means.
type NoticeKind uint8

// The kinds of notice.
const (
	// Committed means nothing more.
	Committed NoticeKind = iota + 1
	// Durable adds that the sender will not lose what it has applied.
	Durable
	// Ask asks for a Reply.
	Ask
	// Reply is a Durable that was asked for.
	Reply
	// Stalled asks the leader to bring the sender up to date.
	Stalled
	// TransferComing answers that the group's state is on its way, which an election would start again.
	TransferComing
	// Abdicated asks the home to stand for election, since the sender has given up its term for it.
	Abdicated
)

// AppendWire appends the notice to a frame.
func (n *Notice) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, n.Kind)
	return raftlog.AppendPosition(b, n.Applied)
}

// ReadWire reads what AppendWire wrote.
func (n *Notice) ReadWire(r *wire.Reader) {
	n.Kind = NoticeKind(r.Uint())
	n.Applied = raftlog.ReadPosition(r)
}

// Wakes reports whether a notice is worth waking a group for. owed says that there may be debts to its sender.
func (n *Notice) Wakes(owed bool) bool {
	return n.Kind == Reply || n.Kind == Stalled || n.Kind == Abdicated || (n.Kind == Durable && owed)
}
