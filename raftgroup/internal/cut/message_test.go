package cut

import (
	"testing"

	"github.com/kindred-db/kindred/internal/testkit/codectest"
)

func FuzzRequest(f *testing.F) {
	codectest.Wire[Request]().Fuzz(f, map[string]Request{
		"ac02 02 03 04 00 00 00":          {Round: 300, Cut: 2, Above: 3, Hold: 4},
		"05 02 00 00 01 06 01 07 00 0161": {Round: 5, Cut: 2, Census: true, LayoutVersion: 6, Listed: Listings{{For: 7, Groups: []byte("a")}}},
	})
}

func FuzzReply(f *testing.F) {
	codectest.Wire[Reply]().Fuzz(f, map[string]Reply{
		"ac02 02 03 04 01 05 01 00": {Round: 300, Applied: 2, Clock: 3, LayoutVersion: 4, Listed: Listings{{For: 5, Partial: true}}},
	})
}

func FuzzOrder(f *testing.F) {
	codectest.Wire[Order]().Fuzz(f, map[string]Order{"ac02 01": {Ticket: 300, Census: true}})
}

func FuzzGrant(f *testing.F) {
	codectest.Wire[Grant]().Fuzz(f, map[string]Grant{"ac02 02": {Ticket: 300, At: 2}})
}
