package replica

import (
	"testing"

	"github.com/kindred-db/kindred/internal/testkit/golden"
)

func TestABuildOfFormat1KeepsItsMeaning(t *testing.T) {
	golden.JSON[Build](t, `{
		"ID": 4, "Kind": "Task", "Ancestor": true, "Properties": [{"Name": "due", "Descending": true}],
		"Next": "AQID", "Walked": 7, "Done": true, "Exploded": "p[Task: 1]"
	}`)
}
