package peer

// SetDisk changes what this node says of its disk, and whether it stands down.
//
// A node that has stood down is cut off by its own choice: neither it nor a peer is up for the other, and it takes
// no Raft message and no call but open ones. Heartbeats go on, so that each side knows how the other is.
func (e *Endpoint) SetDisk(d Disk) {
	was := e.stoodDown.Swap(d.StoodDown)
	e.UpdateVitals(func(v *Vitals) { v.Disk = d })
	if d.StoodDown && !was {
		e.withdraw()
	}
}

// StoodDown reports whether a node, which may be this one, is running and has stood down.
func (e *Endpoint) StoodDown(id NodeID) bool {
	if id == e.id {
		return e.stoodDown.Load()
	}
	return e.Disk(id).StoodDown
}

// Disk returns what a node says of its disk, or zeros if it is not heard.
func (e *Endpoint) Disk(id NodeID) Disk {
	if !e.Audible(id) {
		return Disk{}
	}
	return e.Vitals(id).Disk
}

// Complaint says what is wrong with the disk of a node that has stood down, to follow the node's name.
func (d Disk) Complaint() string {
	if d.Space == SpaceAmple {
		return "has a disk that hangs, and has stood down until it answers"
	}
	return "is short of disk space, and has stood down until it has more"
}

// withdrawn reports whether this node takes no part in its cluster's work.
func (e *Endpoint) withdrawn() bool { return e.Witness.objects() || e.stoodDown.Load() }
