package placement

import (
	"testing"

	"github.com/kindred-db/kindred/internal/testkit/golden"
)

func TestACatalogOfFormat1KeepsItsMeaning(t *testing.T) {
	golden.JSON[Catalog](t, `{
		"Cluster": 12748605315770843341, "Version": 9, "Factor": 3,
		"Nodes": [{"ID": 11, "PeerAddr": "a:7081", "ClientAddr": "a:8081", "Zone": "z", "Leaving": true, "Dead": true, "Replaced": true}],
		"Slots": [{"Epoch": 7, "Seats": [11, 13, 15], "Out": [13], "Filling": {"Seat": 2, "From": 17, "Since": 6}, "Elects": true}],
		"Settings": {"Mode": "firestore", "CommitRate": 0.5, "CommitBurst": 10, "RequireIndexes": true},
		"Indexes": {
			"Declared": [{"ID": 4, "Kind": "Task", "Ancestor": true, "Properties": [{"Name": "due", "Descending": true}]}],
			"LastID": 5, "Files": {"11": "digest"}
		},
		"Absences": [{"Node": 13, "Since": 8, "Closed": true}],
		"Reset": {"Version": 2, "Project": "p"},
		"Tokens": [{"Name": "app", "Role": "writer", "Projects": ["p"], "Created": "2024-05-31T13:45:00Z", "Hash": "AQID"}],
		"Moves": [{"Slot": 1, "Seat": 3, "To": 19, "Forced": true}],
		"IDFloor": 1024, "Pins": [{"At": 100, "Renewed": 200}], "Restoring": "backup"
	}`)
}

func TestACatalogsSweepsKeepTheirMeaning(t *testing.T) {
	golden.JSON[Catalog](t, `{
		"TTL": [{"ID": 6, "Kind": "Session", "Property": "ends", "OffsetSeconds": 60}],
		"Deletions": [{"ID": 8, "State": "RUNNING", "At": 300, "Expected": 20, "Deleted": 10, "Query": "AQID", "Cursor": "BAU="}],
		"Purge": {"At": 400, "Done": true}
	}`)
}
