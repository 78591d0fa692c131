package peer

// SetSpace changes what this node says of its disk, and whether it stands down. The two travel
// together, or peers would refuse commits for a node that is about to leave them.
//
// A node that has stood down is cut off by its own choice: neither it nor a peer is up for the other, and it takes
// no Raft message and no call but open ones. Heartbeats go on, so that each side knows how the other is.
func (e *Endpoint) SetSpace(space Space, standDown bool) {
	was := e.stoodDown.Swap(standDown)
	e.UpdateVitals(func(v *Vitals) { v.Space, v.StoodDown = space, standDown })
	if standDown && !was {
		e.withdraw()
	}
}

// StoodDown reports whether a node, which may be this one, is running and has stood down.
func (e *Endpoint) StoodDown(id NodeID) bool {
	if id == e.id {
		return e.stoodDown.Load()
	}
	return e.Audible(id) && e.Vitals(id).StoodDown
}

// withdrawn reports whether this node takes no part in its cluster's work.
func (e *Endpoint) withdrawn() bool { return e.Witness.objects() || e.stoodDown.Load() }
