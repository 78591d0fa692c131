package raftgroup

import (
	"time"

	"github.com/kindred-db/kindred/raftgroup/internal/progress"
)

// A group is led from elsewhere after its home has been away, or has changed. It goes back after its next write, by
// an ordinary election, so no safety rests on this. A group that nobody writes costs nothing, and stays where it is.

// settlingTime is how long a node keeps its groups after it has had to stand against a leader. A home
// that comes and goes, or that some node cannot reach, would otherwise cost two elections for each write.
const settlingTime = 5 * time.Second

// mayGoHome reports whether this seat leads a group in place of a home that could take it.
func (h *Host) mayGoHome(g *group, now time.Duration) bool {
	home := g.slot.HomeSeat()
	return home != g.slot.Own && g.leads() && g.queue.HasAppended() && now >= h.unsettledUntil &&
		g.slot.CanMakeProgress() && g.reaches(home) && !h.claims.InUse(g.ID) && !g.queue.OwesTurns(now)
}

// steerHome gives up a group's term once the home has its whole log, and reports whether it did.
// quiet says that raft has nothing to do for the group.
func (h *Host) steerHome(g *group, t progress.Timing, quiet bool) bool {
	if !h.mayGoHome(g, t.Now) {
		g.lull.Cancel(t.Now)
		return false
	}
	home := g.slot.HomeSeat()
	if !quiet || g.peers.Applied(home) < g.LastIndex() || (!g.queue.Idle(t.Now) && !g.lull.Active()) {
		g.lull.Tick(t, g.LastIndex(), g.peers.Applied(home))
		return false
	}
	g.lull.Cancel(t.Now) // If the home does not stand, this seat will lead again, and should wait the longer.
	// A write that came now would leave the home with the shorter log. So it waits for the election.
	g.node, g.Lead = nil, 0
	g.MarkDirty()
	g.retry.YieldToCandidate(t)
	h.notify(g, home, progress.Abdicated)
	return true
}

// succeed has the home stand for election in place of a seat that has abdicated.
func (h *Host) succeed(g *group, from Seat) {
	if from == g.Lead && g.slot.Own == g.slot.HomeSeat() {
		h.groups.requestCatchUp(g)
	}
}

// forgoBirths follows a change of layout. A group may be awake with no record, and so be led here only by assumption:
//
//  1. The home wakes such a group, and writes nothing.
//  2. Another seat becomes the home, finds no record of the group on any seat, and assumes term 1.
//  3. Both put an entry at its first position.
func (t *groupTable) forgoBirths() {
	for _, g := range t.awake {
		if g.LastIndex() == 0 && g.leads() && (g.slot.Own != g.slot.HomeSeat() || g.slot.ElectsBirths) {
			g.Lead = 0
		}
	}
}
