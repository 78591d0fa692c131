package googleadmin

import (
	"testing"

	"github.com/kindred-db/kindred/internal/testkit/golden"
)

func TestOperationsOfFormat1KeepTheirMeaning(t *testing.T) {
	golden.JSON[ledger](t, `{"LastID": 3, "Operations": [{
		"ID": 3, "Project": "p", "Type": 1, "Labels": {"a": "b"}, "Start": "2024-05-31T13:45:00Z",
		"Index": {"ID": 4, "Kind": "Task", "Ancestor": true, "Properties": [{"Name": "due", "Descending": true}]}, "Catalog": 9,
		"Node": 11, "Job": 12, "URL": "gs://b", "Filter": {"Kinds": ["Task"], "Namespaces": ["n"]},
		"Entities": {"Done": 1, "Estimated": 2}, "Bytes": {"Done": 3, "Estimated": 4}, "End": "2024-05-31T13:46:00Z",
		"Failure": {"Kind": 10, "Message": "m", "Reason": "R", "Details": {"a": "b"}}, "Output": "gs://b/x"
	}]}`)
}
