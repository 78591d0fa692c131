package seatcopy

import (
	"maps"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// The last pass of a move runs while a seat stands empty, so it must cost neither the number of
// groups nor their size. For each copier a source therefore keeps a feed: the groups that have
// changed since the last session, which alone the next lists, and the entries that changed them.
// Feeds are in memory alone. Without one, a pass lists every group and compares rows.

// feedLife is how long a feed outlasts its last session. It is long, since a rebuild
// leaves one source alone while it copies from another.
const feedLife = 10 * time.Minute

type groupSet map[seating.GroupID]struct{}

// groupLogs has, for some groups, an unbroken run of applied entries.
type groupLogs map[seating.GroupID]raftlog.Tail

// feeds are those of all a source's copiers.
type feeds struct {
	// maxGroups bounds the changed groups of one feed, and maxBytes the entries of them all.
	maxGroups, maxBytes int
	lastToken           uint64
	all                 []*feed
}

type feed struct {
	copier peer.NodeID
	// erased is the last erasure before the feed began. Another would give positions a second meaning.
	erased uint64
	// token names the last session, and given is the logs that it had.
	token   uint64
	given   groupLogs
	slots   []bool
	changed groupSet

	logs  groupLogs
	bytes int
	// large has the groups that are worst to copy again. Once room is short, only their entries are kept.
	large groupSet
	short bool
}

func entrySize(e raftlog.Entry) int {
	const overhead = 128
	return len(e.Data) + overhead
}

// noteChange follows each change to a group's record.
func (fs *feeds) noteChange(group seating.GroupID, slot int) {
	fs.all = slices.DeleteFunc(fs.all, func(f *feed) bool {
		if f.slots[slot] {
			f.changed[group] = struct{}{}
		}
		return len(f.changed) > fs.maxGroups
	})
}

// noteEntry follows each entry that a group applies.
func (fs *feeds) noteEntry(group seating.GroupID, slot int, before raftlog.Position, e raftlog.Entry) {
	fs.all = slices.DeleteFunc(fs.all, func(f *feed) bool {
		if f.slots[slot] && (!f.short || f.isLarge(group)) {
			f.add(group, before, e)
		}
		room := fs.maxBytes / len(fs.all)
		if f.bytes > room {
			f.short = true
			f.keepOnly(f.isLarge)
		}
		return f.bytes > room
	})
}

func (f *feed) isLarge(group seating.GroupID) bool {
	_, large := f.large[group]
	return large
}

func (f *feed) add(group seating.GroupID, before raftlog.Position, e raftlog.Entry) {
	log := f.logs[group]
	if log.Last() != before {
		log = raftlog.Tail{Before: before}
	}
	log.Entries = append(log.Entries, e)
	f.logs[group] = log
	f.bytes += entrySize(e)
}

// keepOnly drops the logs of all other groups, and counts what is left.
func (f *feed) keepOnly(wanted func(seating.GroupID) bool) {
	maps.DeleteFunc(f.logs, func(group seating.GroupID, log raftlog.Tail) bool { return len(log.Entries) == 0 || !wanted(group) })
	f.bytes = 0
	for _, log := range f.logs {
		for _, e := range log.Entries {
			f.bytes += entrySize(e)
		}
	}
}

// dropGiven forgets the entries of the last session, which the copier has taken in.
func (f *feed) dropGiven() {
	for group, given := range f.given {
		if log := f.logs[group]; log.Contains(given.Last()) {
			log.DropTo(given.Last().Index)
			f.logs[group] = log
		}
	}
}

// news is what a feed gives a session.
type news struct {
	// changed, unless nil, has the only groups that need be listed.
	changed groupSet
	logs    groupLogs
}

func (fs *feeds) find(copier peer.NodeID, erased uint64) *feed {
	fs.all = slices.DeleteFunc(fs.all, func(f *feed) bool { return f.erased != erased })
	if i := slices.IndexFunc(fs.all, func(f *feed) bool { return f.copier == copier }); i >= 0 {
		return fs.all[i]
	}
	return nil
}

// peek returns the news for a request, and leaves the feed as it is.
func (fs *feeds) peek(copier peer.NodeID, req *openRequest) (n news) {
	f := fs.find(copier, req.Erased)
	if f == nil {
		return n
	}
	if f.token == req.Since {
		n.changed = maps.Clone(f.changed)
	}
	n.logs = maps.Clone(f.logs)
	return n
}

// advance returns the news for a request, and a token by which to ask for what changes from now on.
func (fs *feeds) advance(copier peer.NodeID, req *openRequest, layout seating.Layout) (n news, token uint64) {
	f := fs.find(copier, req.Erased)
	switch {
	case f == nil:
		f = &feed{copier: copier, erased: req.Erased, logs: groupLogs{}}
		fs.all = append(fs.all, f)
	case f.token == req.Since:
		n.changed = f.changed
		f.dropGiven()
	}
	fs.lastToken++
	f.token, f.slots, f.changed, f.large, f.short = fs.lastToken, slotSet(len(layout), req.Slots), groupSet{}, groupSet{}, false
	for _, group := range req.Large {
		f.large[seating.GroupID(group)] = struct{}{}
	}
	f.keepOnly(func(group seating.GroupID) bool { return f.slots[layout.Index(group)] })
	f.given = maps.Clone(f.logs)
	n.logs = f.given
	return n, f.token
}

// end drops a feed, unless it has had a session since the one with a token.
func (fs *feeds) end(token uint64) {
	fs.all = slices.DeleteFunc(fs.all, func(f *feed) bool { return f.token == token })
}

// lastCopy says that this node has taken in all of a session with one source.
type lastCopy struct {
	token  uint64
	places []seating.Place
	exact  bool
}

// since returns the token from which that source need only list changes, or 0.
func (l lastCopy) since(places []seating.Place, exact bool) uint64 {
	if l.exact != exact || slices.ContainsFunc(places, func(p seating.Place) bool { return !slices.Contains(l.places, p) }) {
		return 0
	}
	return l.token
}
