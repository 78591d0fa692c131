package cut

import (
	"testing"

	"github.com/kindred-db/kindred/internal/testkit/codectest"
)

func FuzzRequest(f *testing.F) {
	codectest.Wire[Request]().Fuzz(f, map[string]Request{
		"ac02 02 03 04": {Round: 300, Cut: 2, Above: 3, Hold: 4},
		"05 02 00 00":   {Round: 5, Cut: 2},
	})
}

func FuzzReply(f *testing.F) {
	codectest.Wire[Reply]().Fuzz(f, map[string]Reply{
		"ac02 02 03 04": {Round: 300, Applied: 2, Clock: 3, LayoutVersion: 4},
	})
}
