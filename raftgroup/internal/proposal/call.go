package proposal

import (
	"errors"
	"iter"

	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// Call is one caller's proposals, which begin in order and a few at a time. A hundred thousand
// at once would wake as many groups, and wait so long that all their messages would be resent.
// Many megabytes at once would make rounds so long that small commits waited behind them.
type Call struct {
	Proposals []*Proposal

	begun, ended int
	// bytes counts the commands that are under way.
	bytes int
	// failure ends those that have not begun. A lost majority does not, since it may spare other
	// slots. It makes them impatient, or each window would wait for it in turn.
	failure   error
	impatient bool
	// advancing is set from when Ended asks for a Next until that comes.
	advancing bool
}

// Window is how much of a call may be under way. A larger command goes alone.
type Window struct{ Proposals, Bytes int }

func (c *Call) hasRoom(w Window, next *Proposal) bool {
	underWay := c.begun - c.ended
	return underWay == 0 || (underWay < w.Proposals && c.bytes+len(next.Command) <= w.Bytes)
}

// Next yields the proposals to begin now, keeping within a window. With a failure, its own or
// one that is given, it yields none, and ends with that error all that have not begun.
func (c *Call) Next(w Window, failure error) iter.Seq[*Proposal] {
	return func(yield func(*Proposal) bool) {
		c.advancing = false
		if c.failure != nil {
			failure = c.failure
		}
		if failure != nil {
			c.Abandon(failure)
		}
		for c.begun < len(c.Proposals) && c.hasRoom(w, c.Proposals[c.begun]) {
			p := c.Proposals[c.begun]
			p.impatient = c.impatient
			c.begun++
			c.bytes += len(p.Command)
			if !yield(p) {
				return
			}
		}
	}
}

// Ended notes that a proposal has ended, and reports whether the caller must see that Next is called.
func (c *Call) Ended(p *Proposal) (advance bool) {
	c.ended++
	c.bytes -= len(p.Command)
	switch {
	case p.Err == nil || errors.Is(p.Err, ErrOutOfTurns) || errors.Is(p.Err, ErrClaimRefused):
	case errors.Is(p.Err, seating.ErrUnreachable):
		c.impatient = true
	default:
		c.failure = p.Err
	}
	advance = !c.advancing && c.begun < len(c.Proposals)
	c.advancing = c.advancing || advance
	return advance
}

// Done reports whether every proposal has ended.
func (c *Call) Done() bool { return c.ended == len(c.Proposals) }

// Abandon ends the proposals that have not begun, and returns the rest.
func (c *Call) Abandon(err error) (begun []*Proposal) {
	begun = c.Proposals[:c.begun]
	for _, p := range c.Proposals[c.begun:] {
		p.ended, p.Err = true, err
	}
	c.Proposals = begun
	return begun
}
