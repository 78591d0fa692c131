package replica

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/feed"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

func describeChange(p feed.Point, before, after int64) string {
	return fmt.Sprintf("%d %s %d>%d", p.At, p.Key, before, after)
}

// readFeed returns all the changes after a time, read in pages of some size.
func (s *store) readFeed(after hlc.Timestamp, limit int) (changes []string) {
	view := s.View(s.stamp)
	defer view.Close()
	read := FeedRead{Filter: feed.Filter{Project: "p"}, Mine: func(entity.Key) bool { return true }, After: feed.EndOf(after), Limit: limit}
	for read.After != feed.EndOf(view.At) {
		page := must(view.FetchChanges(read, must(view.ListChanges(read))))
		for _, c := range page.Changes {
			before, after, err := c.Results()
			check(err)
			number := func(r *pb.EntityResult) int64 { return r.GetEntity().GetProperties()["n"].GetIntegerValue() }
			changes = append(changes, describeChange(c.Point, number(before), number(after)))
		}
		read.After = page.Through
	}
	return changes
}

// Each group has its own clock, so the log is far from time order, and groups often commit in one microsecond.
// The second store has only copies, taken now and then.
func TestFeedAtRandom(t *testing.T) {
	type change struct {
		feed.Point
		before, after int64
	}
	groups := []string{"a", "b", "c"}
	for seed := range uint64(30) {
		r, s, copied := rand.New(rand.NewPCG(seed, 0)), newStore(), newStore()
		stamps, values := map[string]hlc.Timestamp{}, map[entity.Key]int64{}
		var want []change
		for range 80 {
			group := groups[r.IntN(len(groups))]
			stamps[group] += seconds(60 * (1 + r.IntN(2)))
			var mutations []*pb.Mutation
			for _, id := range r.Perm(4)[:1+r.IntN(3)] {
				key, n := qt.Key("p", "G", group, []string{"K", "L"}[id%2], id+1), r.Int64N(3)
				if n == 0 {
					mutations = append(mutations, deleteOf(key))
				} else {
					mutations = append(mutations, upsertOf(qt.Entity(key, qt.Props{"n": int(n)})))
				}
				if p := (feed.Point{At: stamps[group], Key: entity.EncodeKey(key)}); values[p.Key] != n {
					want, values[p.Key] = append(want, change{p, values[p.Key], n}), n
				}
			}
			latest := max(s.stamp, stamps[group])
			s.stamp = stamps[group]
			root, c := s.command(mutations...)
			s.applyEntry(root, stamps[group], c.Encode())
			s.stamp = latest
			switch r.IntN(12) {
			case 0, 1, 2:
				check(s.FileChanges())
			case 3:
				s.restart()
			case 4:
				copied.install(s, root, 100)
				check(copied.FileChanges())
			}
		}
		for _, group := range groups {
			copied.install(s, rootOf(group), 100)
		}
		slices.SortFunc(want, func(a, b change) int { return a.Compare(b.Point) })
		for _, limit := range []int{1, 400, 1 << 20} {
			after := seconds(60 * r.IntN(20))
			var described []string
			for _, c := range want {
				if c.At > after {
					described = append(described, describeChange(c.Point, c.before, c.after))
				}
			}
			for name, from := range map[string]*store{"store": s, "copy": copied} {
				if got := from.readFeed(after, limit); !slices.Equal(got, described) {
					t.Fatalf("seed %d: in pages of %d bytes, the %s gives\n%q, want\n%q", seed, limit, name, got, described)
				}
			}
		}
	}
}

func TestFeedRefusesToCrossAGap(t *testing.T) {
	source, copied := newStore(), newStore()
	source.put(keyIn("g", 1), qt.Props{"n": 1})
	source.put(keyIn("g", 1), qt.Props{"n": 2})
	source.stamp = seconds(3600)
	check(source.Collect(Horizon{All: seconds(1800)}))
	copied.install(source, rootOf("g"), 100)
	copied.restart()
	for name, s := range map[string]*store{"store": source, "copy": copied} {
		view := s.View(s.stamp)
		for after, want := range map[hlc.Timestamp]error{seconds(1800) - 1: ErrNoHistory, seconds(1800): nil} {
			read := FeedRead{Filter: feed.Filter{Project: "p"}, After: feed.EndOf(after), Limit: 1}
			_, listErr := view.ListChanges(read)
			_, fetchErr := view.FetchChanges(read, feed.Page{})
			if !errors.Is(listErr, want) || !errors.Is(fetchErr, want) {
				t.Errorf("after %d, the %s lists with %v and fetches with %v, want %v", after, name, listErr, fetchErr, want)
			}
		}
		view.Close()
	}
}

func TestAPageFarBehindCostsAFewStepsForEachPeriodSince(t *testing.T) {
	const periods, filings = 50, 40
	s, read := new(store), new(rowCount)
	s.open(countingEngine{kv.NewMemory(), read})
	for n := range periods * filings {
		s.stamp = s.stamp.Add(Period / filings)
		s.put(qt.Key("p", fmt.Sprint("K", n%10), n+1), nil)
		check(s.FileChanges())
	}
	view := s.View(s.stamp)
	defer view.Close()
	*read = rowCount{}
	page := must(view.ListChanges(FeedRead{Filter: feed.Filter{Project: "p"}, Mine: func(entity.Key) bool { return true }, After: feed.EndOf(1), Limit: 400}))
	if most := 3 * (periods + filings); len(page.Changes) == 0 || read.rows > most {
		t.Errorf("listing %d changes took %d steps, want at most %d", len(page.Changes), read.rows, most)
	}
}
