package disk

import (
	"time"

	"github.com/kindred-db/kindred/internal/peer"
)

// maxReserve is the space kept for work under way: commits, flushes and compactions.
const maxReserve = 512 << 20

// A better grade must last for so long before a node that has stood down believes it.
const firstPatience, maxPatience = 5 * time.Second, 5 * time.Minute

// grade judges a disk. Deletes may use half the reserve, since they are how to win it back.
func grade(free, total uint64) peer.Space {
	switch reserve := min(total/4, maxReserve); {
	case free < reserve/2:
		return peer.SpaceOut
	case free < reserve:
		return peer.SpaceLow
	}
	return peer.SpaceAmple
}

// grader judges one node's disk, once in each Interval.
//
// Catching up takes room, and compaction makes free space swing. So a node that has stood down gets a
// better grade at once only with twice the space. Its data may never leave it that much, so it also gets
// one that has lasted. Each such return doubles the next wait, lest a disk on the edge come and go for ever.
type grader struct {
	// betterFor is how long the grade has been better than the node says, and worst the worst in that time.
	betterFor time.Duration
	worst     peer.Space
	// ampleFor is how long the node has not been short.
	ampleFor time.Duration
	patience time.Duration
}

// regrade returns the grade, given what the node last said.
func (g *grader) regrade(last peer.Disk, free, total uint64) peer.Space {
	g.ampleFor += Interval
	if last.Space != peer.SpaceAmple {
		g.ampleFor = 0
	}
	if g.patience == 0 || g.ampleFor >= maxPatience {
		g.patience = firstPatience
	}
	now := grade(free, total)
	if !last.StoodDown || now >= last.Space {
		g.betterFor, g.worst = 0, peer.SpaceAmple
		return now
	}
	g.betterFor, g.worst = g.betterFor+Interval, max(g.worst, now)
	believed := min(last.Space, grade(free/2, total))
	if g.betterFor >= g.patience {
		believed, g.patience = min(believed, g.worst), min(2*g.patience, maxPatience)
	}
	if believed != last.Space {
		g.betterFor, g.worst = 0, peer.SpaceAmple
	}
	return believed
}
