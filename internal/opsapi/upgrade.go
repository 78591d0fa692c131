package opsapi

import "github.com/kindred-db/kindred/internal/peer"

// FinishUpgradePath is where the cluster's level is raised, with POST.
const FinishUpgradePath = "/kindred/v1/upgrade/finish"

// LevelChange is what finishing an upgrade did. The two are equal if there was none to finish.
type LevelChange struct {
	From peer.Level `json:"From"`
	To   peer.Level `json:"To"`
}

// ReachableLevel returns the highest level that every node says it can follow. It is the present one if any is silent.
func (s Status) ReachableLevel() peer.Level {
	var reachable peer.Level
	for i, n := range s.Nodes {
		if n.Figures == nil {
			return s.Level
		}
		if i == 0 || n.Levels.Max < reachable {
			reachable = n.Levels.Max
		}
	}
	return max(reachable, s.Level)
}
