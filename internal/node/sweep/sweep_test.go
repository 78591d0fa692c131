package sweep

import (
	"strings"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/opsapi"
)

func TestTimeIsWhatAMajorityHasPassed(t *testing.T) {
	const none = -1
	for _, c := range []struct {
		members int
		seconds []int
		want    int
	}{
		{1, []int{100}, 100},
		{2, []int{100, 102}, 100},
		{3, []int{100, 101, 102}, 101},
		{3, []int{9000, 100, 101}, 100},
		{3, []int{100, 5, 101}, 100},
		{3, []int{100, 9000}, none},
		{3, []int{100}, none},
		{3, []int{100, 200, 300}, none},
		{5, []int{9000, 9001, 100, 101, 102}, 100},
		{5, []int{9000, 9001, 100, 101}, none},
	} {
		at := func(seconds int) hlc.Timestamp { return hlc.Timestamp(0).Add(time.Duration(seconds) * time.Second) }
		var walls []hlc.Timestamp
		for _, s := range c.seconds {
			walls = append(walls, at(s))
		}
		if got, agreed := agreedTime(walls, c.members); agreed != (c.want != none) || (agreed && got != at(c.want).Add(-wallMargin)) {
			t.Errorf("%v of %d members: got %d and %t, want %d", c.seconds, c.members, got, agreed, c.want)
		}
	}
}

func TestOrdersThatMakeNoSenseAreRefused(t *testing.T) {
	for words, orders := range map[string][]opsapi.DeletionOrder{
		"needs a kind":   {{}, {Namespace: "acme"}},
		"not both":       {{Kind: "K", GQL: "SELECT * FROM K"}},
		"whole entities": {{GQL: "SELECT a FROM K"}, {GQL: "SELECT COUNT(*) FROM K"}, {GQL: "SELECT DISTINCT ON (a) * FROM K"}},
		"LIMIT":          {{GQL: "SELECT * FROM K LIMIT 5"}, {GQL: "SELECT * FROM K ORDER BY a"}, {GQL: "SELECT * FROM K OFFSET 5"}},
		"database's own": {{Kind: "__kind__"}},
		"bytes":          {{GQL: "SELECT * FROM K WHERE a = '" + strings.Repeat("x", 20_000) + "'"}},
	} {
		for _, order := range orders {
			if _, err := queryOf(order); !dberr.Is(err, dberr.Invalid) || !strings.Contains(err.Error(), words) {
				t.Errorf("%.60v: got %v, want %q", order, err, words)
			}
		}
	}
}
