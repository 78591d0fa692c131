package opsapi

// Check is the outcome of comparing replicas with each other, and index rows with entities.
type Check struct {
	// Groups counts each once. Entities and IndexRows count every copy.
	Groups    int64     `json:"Groups"`
	Entities  int64     `json:"Entities"`
	IndexRows int64     `json:"IndexRows"`
	Findings  []Finding `json:"Findings"`
	// Unchecked names what could not be compared. It is no sign of damage.
	Unchecked []string `json:"Unchecked"`
}

// Finding is damage.
type Finding struct {
	// Group is the root's key in GQL, unless the damage leaves that unknown.
	Group   string `json:"Group"`
	Problem string `json:"Problem"`
	// Nodes hold the bad copy. If no majority agrees, they are all that hold one.
	Nodes []NodeName `json:"Nodes"`
}
