package claim

import (
	"slices"
	"time"

	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// holder is one transaction's claims in one group.
type holder struct {
	Owner
	group seating.GroupID
	try   uint64
	holds []*hold
	// sole promises that no other reader joins it without its node's consent.
	sole bool
	// asking is set while a demand is out. answeredAt is when the last one ended or, before any, when it became a holder.
	asking, asked bool
	answeredAt    time.Duration
}

// hold is a holder's claim on one key.
type hold struct {
	*holder
	key   Key
	since time.Duration
	// exclusive is set by a Write. wanted says that another has asked for the key meanwhile, and written that the holder went on to write it.
	exclusive, wanted, written bool
	// next is another's claim on the same key.
	next *hold
}

type holderName struct {
	group seating.GroupID
	id    uint64
}

// holders are all the claims that are held. They are apart from the groups, which may therefore sleep.
type holders struct {
	byName map[holderName]*holder
	byKey  map[Key]*hold
	holds  int
	// perGroup counts each group's holders.
	perGroup map[seating.GroupID]int
}

func (all *holders) find(group seating.GroupID, id uint64) *holder {
	return all.byName[holderName{group, id}]
}

func (all *holders) holdOf(h *holder, key Key) *hold {
	for c := all.byKey[key]; c != nil && h != nil; c = c.next {
		if c.holder == h {
			return c
		}
	}
	return nil
}

func (all *holders) add(group seating.GroupID, owner Owner, now time.Duration) *holder {
	if all.byName == nil {
		all.byName, all.byKey = map[holderName]*holder{}, map[Key]*hold{}
		all.perGroup = map[seating.GroupID]int{}
	}
	all.perGroup[group]++
	h := &holder{Owner: owner, group: group, sole: true, answeredAt: now}
	all.byName[holderName{group, owner.ID}] = h
	return h
}

func (all *holders) take(h *holder, key Key, now time.Duration) *hold {
	c := &hold{holder: h, key: key, since: now, next: all.byKey[key]}
	all.byKey[key], h.holds = c, append(h.holds, c)
	all.holds++
	return c
}

func (all *holders) drop(h *holder) {
	for _, c := range h.holds {
		first := all.byKey[c.key]
		link := &first
		for *link != c {
			link = &(*link).next
		}
		*link = c.next
		if first == nil {
			delete(all.byKey, c.key)
		} else {
			all.byKey[c.key] = first
		}
	}
	all.holds -= len(h.holds)
	h.holds = nil
	delete(all.byName, holderName{h.group, h.ID})
	all.perGroup[h.group]--
	if all.perGroup[h.group] <= 0 {
		delete(all.perGroup, h.group)
	}
}

// dropOlder drops the holders that have claimed nothing since a time. The order makes no difference.
func (all *holders) dropOlder(before time.Duration) {
	for _, h := range all.byName {
		if !slices.ContainsFunc(h.holds, func(c *hold) bool { return c.since >= before }) {
			all.drop(h)
		}
	}
	if len(all.byName) == 0 {
		*all = holders{} // A map never shrinks.
	}
}
