package opsapi

// LockWaits is who waits for whom now, under pessimistic concurrency.
type LockWaits struct {
	// Waiting counts all the waits, and Longest lists the longest of them, in order.
	Waiting int        `json:"Waiting"`
	Longest []LockWait `json:"Longest"`
	// Unheard are the nodes that did not answer. Waits in the groups that they lead are missing.
	Unheard []NodeName `json:"Unheard,omitempty"`
}

// LockWait is one call's wait in one group.
type LockWait struct {
	// Group is the root's key, in GQL.
	Group  string    `json:"Group"`
	Waiter LockOwner `json:"Waiter"`
	// Writes says that the waiter wants to write, and not only to read.
	Writes        bool    `json:"Writes"`
	WaitedSeconds float64 `json:"WaitedSeconds"`
	// Holder has held the lock longest. It is nil if the waiter is only behind others in the line.
	Holder      *LockOwner `json:"Holder"`
	HeldSeconds float64    `json:"HeldSeconds"`
}

// LockOwner is a transaction, or a write outside any.
type LockOwner struct {
	// Transaction is a name that is the same in every wait, or empty for a plain write.
	Transaction string `json:"Transaction,omitempty"`
	// Node began it.
	Node NodeName `json:"Node"`
	// AgeSeconds is the time since its first attempt began. The oldest is served first.
	AgeSeconds float64 `json:"AgeSeconds"`
}
