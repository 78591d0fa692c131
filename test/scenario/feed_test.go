package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/feed"
	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/testkit/trial"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/replica"
)

// consumer has only a position, and a note of each line with changes: "0>1 5>0" for a creation and a deletion.
type consumer struct {
	*script
	request feed.Request
	notes   []string
}

var (
	wholeProject = feed.Filter{Project: project}
	errEnough    = errors.New("enough")
)

// consumerAt returns a consumer that starts now.
func (s *script) consumerAt(via int) *consumer {
	c := &consumer{script: s, request: feed.Request{Filter: wholeProject}}
	s.must(c.follow(via, func(feed.Line) bool { return true }))
	return c
}

// twin returns another consumer with the same position.
func (c *consumer) twin() *consumer { return &consumer{script: c.script, request: c.request} }

func (c *consumer) follow(via int, enough func(feed.Line) bool) error {
	ctx, cancel := c.process.WithTimeout(context.Background(), c.patience)
	defer cancel()
	err := c.Feed(ctx, via, c.request, func(line feed.Line) error {
		c.request.Since = line.String()
		var changes []string
		for _, change := range line.Changes {
			before, after, err := change.Results()
			c.must(err)
			changes = append(changes, fmt.Sprint(valueOf(before), ">", valueOf(after)))
		}
		if len(changes) > 0 {
			slices.Sort(changes)
			c.notes = append(c.notes, strings.Join(changes, " "))
		}
		if enough(line) {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

func valueOf(result *pb.EntityResult) int64 {
	return result.GetEntity().GetProperties()[property].GetIntegerValue()
}

// catchUp reads until the consumer has every commit that has been acknowledged.
func (c *consumer) catchUp(via int) error {
	var now hlc.Timestamp
	for _, m := range c.Machines {
		if m.Node != nil {
			now = max(now, m.Node.Clock.Now())
		}
	}
	return c.follow(via, func(line feed.Line) bool { return !line.More() && line.At >= now })
}

// expectLines catches up, and requires just these lines since the last call.
func (c *consumer) expectLines(via int, want ...string) {
	c.must(c.catchUp(via))
	if !slices.Equal(c.notes, want) {
		c.failf("the feed of node %d gave %q, want %q", via, c.notes, want)
	}
	c.notes = nil
}

func (c *consumer) expectLost(via int, cause error) {
	if err := c.catchUp(via); !errors.Is(err, cause) || !feed.IsLost(err) || !strings.Contains(err.Error(), "--initial") || len(c.notes) > 0 {
		c.failf("the feed of node %d gave %q and %#v, want %v", via, c.notes, err, cause)
	}
}

// A resolve writes at its prepare's time, so the log has it after commits of later times.
func TestFeedPutsALateResolveInItsPlace(t *testing.T) {
	play(t, three, func(s *script) {
		a, b, h := s.twoGroups()
		other, live := s.groupAt(0), s.consumerAt(0)
		late := live.twin()
		s.loseResolves(a, b)
		s.must(s.commit(coordinator, h, set(a.Key, 1), set(b.Key, 2)))
		s.put(0, other.Key, 3)
		if !s.locked(0, a) {
			s.failf("the resolve was not held up")
		}
		wait := s.meanwhile(func() { live.expectLines(0, "0>1 0>2", "0>3") })
		s.sleep(50 * time.Millisecond)
		s.Network.Filter = nil
		wait()
		s.settle()
		for i := range s.Machines {
			s.must(s.node(i).Replica.FileChanges())
			late.twin().expectLines(i, "0>1 0>2", "0>3")
		}
	})
}

// A majority's word would let the feed pass the stranded entry, which would then commit behind it.
func TestFeedMissesNothingThatACutOffHomeHasStamped(t *testing.T) {
	play(t, three, func(s *script) {
		g, other, c := s.groupAt(0), s.groupAt(1), s.consumerAt(1)
		s.drop(g.in)
		s.strand(0, g.Key, 1)
		s.Isolate(0)
		s.put(1, other.Key, 10)
		c.expectLines(1, "0>10")
		if s.node(1).Cluster.Catalog().AbsenceOf(s.id(0)) == nil {
			s.failf("the feed went on without shutting the home out")
		}
		s.settle()
		s.expect(0, strong, 0, g.Key)
		s.put(0, g.Key, 2)
		c.expectLines(0, "0>2")
	})
}

func TestFeedOfACutOffNodeDoesNotMove(t *testing.T) {
	play(t, three, func(s *script) {
		g, c := s.groupAt(1), s.consumerAt(0)
		s.Isolate(0)
		s.put(1, g.Key, 1)
		if err := c.catchUp(0); err == nil || feed.IsLost(err) {
			s.failf("the feed of a node that is cut off gave %v", err)
		}
		c.expectLines(2, "0>1")
	})
}

func TestOpenFeedGoesOnWhenAnotherNodeDies(t *testing.T) {
	for _, shape := range []trial.Shape{three, firestoreFive} {
		play(t, shape, func(s *script) {
			g, c := s.groupAt(1), s.consumerAt(0)
			wait := s.meanwhile(func() { s.must(c.follow(0, func(feed.Line) bool { return len(c.notes) == 2 })) })
			s.put(0, g.Key, 1)
			s.CutPower(1)
			s.put(0, g.Key, 2)
			wait()
			c.expectLines(2, "0>1", "1>2")
		})
	}
}

// The laggard never applies these commits. It learns of them from the history that comes with the rows.
func TestFeedIsWholeOnAReplicaThatWasSentAState(t *testing.T) {
	play(t, transferring(), func(s *script) {
		g := s.newGroup()
		home, laggard := g.seats[0], g.seats[2]
		s.put(home, g.Key, 1)
		s.settle()
		c := s.consumerAt(home)
		s.CutPower(laggard)
		s.must(s.write(home, set(g.child(1), 2), set(g.child(2), 3)))
		s.must(s.write(home, remove(g.child(1)), set(g.child(2), 4), remove(g.Key)))
		s.put(home, g.child(1), 5)
		s.untilAsleep(home, g.seats[1])
		s.settle()
		if s.installs(laggard) == 0 {
			s.failf("the laggard was sent no state")
		}
		c.expectLines(laggard, "0>2 0>3", "1>0 2>0 3>4", "0>5")
	})
}

func TestPositionOutlivesEveryNodeThatGaveIt(t *testing.T) {
	play(t, three, func(s *script) {
		a, b, c := s.groupAt(0), s.groupAt(1), s.consumerAt(0)
		s.must(s.commit(0, s.begin(0), set(a.Key, 1), set(b.Key, 2)))
		s.must(s.write(0, remove(a.Key)))
		for i := range s.Machines {
			s.refill(i)
			s.settle()
		}
		s.put(0, b.Key, 3)
		for i := range s.Machines {
			s.CutPower(i)
		}
		s.heal()
		for i := range s.Machines {
			c.twin().expectLines(i, "0>1 0>2", "1>0", "2>3")
		}
	})
}

func TestReplicaWithAGapRefusesAndAnotherServes(t *testing.T) {
	play(t, three, func(s *script) {
		g, c := s.newGroup(), s.consumerAt(0)
		s.put(0, g.Key, 1)
		s.put(0, g.Key, 2)
		s.settle()
		collect := func(i int) {
			s.must(s.node(i).Replica.Collect(replica.Horizon{All: hlc.FromTime(s.process.Wall().Add(time.Hour))}))
		}
		collect(0)
		collect(1)
		c.twin().expectLines(0, "0>1", "1>2")
		collect(2)
		c.expectLost(0, feed.ErrTooOld)
	})
}

// The new holder has collected nothing, and still lacks what the old one had.
func TestSeatFromANodeThatCollectedHasAGap(t *testing.T) {
	play(t, trial.Shape{Nodes: 2, Factor: 1}, func(s *script) {
		moved, c := s.groupAt(1), s.consumerAt(0)
		s.put(0, moved.Key, 1)
		s.put(0, moved.Key, 2)
		s.must(s.node(1).Replica.Collect(replica.Horizon{All: hlc.FromTime(s.process.Wall().Add(time.Hour))}))
		s.drain(0, 1)
		s.Machines = s.Machines[:1]
		c.expectLost(0, feed.ErrTooOld)
	})
}

func TestPositionLastsAnHourAndThenFailsLoudly(t *testing.T) {
	playOnce(t, 1, three, func(s *script) {
		g, c := s.newGroup(), s.consumerAt(0)
		s.put(0, g.Key, 1)
		s.put(0, g.Key, 2)
		s.leap(57 * time.Minute)
		s.sleep(125 * time.Second)
		c.twin().expectLines(1, "0>1", "1>2")
		s.leap(time.Hour)
		s.sleep(125 * time.Second)
		c.expectLost(1, feed.ErrTooOld)
		c.request = feed.Request{Filter: wholeProject, Initial: true}
		c.expectLines(1, "0>2")
	})
}

func tinyLines(shape trial.Shape) trial.Shape {
	shape.FeedLimits = service.FeedLimits{Listed: 1, Fetched: 1, Line: 1}
	return shape
}

func TestSlowInitialReadPinsItsTime(t *testing.T) {
	playOnce(t, 1, tinyLines(three), func(s *script) {
		g := s.newGroup()
		s.enlarge(g, 6)
		c := &consumer{script: s, request: feed.Request{Filter: wholeProject, Initial: true}}
		for n := range 5 {
			s.must(c.follow(n%3, func(line feed.Line) bool { return len(line.Changes) > 0 }))
			s.put(0, g.child(5), int64(n+2))
			s.leap(25 * time.Minute)
			s.sleep(65 * time.Second)
		}
		c.expectLines(0, "0>1", "0>1", "0>1", "0>1", "0>1", "0>1", "1>2", "2>3", "3>4", "4>5", "5>6")
	})
}

// A pin keeps one project's history. The groups of another come to each new node with less, which is no gap in this one.
func TestPinnedFeedOutlivesCopiesOfAnotherProject(t *testing.T) {
	playOnce(t, 1, tinyLines(three), func(s *script) {
		g := s.newGroup()
		s.enlarge(g, 4)
		c := &consumer{script: s, request: feed.Request{Filter: wholeProject, Initial: true}}
		for n := range int64(4) {
			s.must(c.follow(0, func(line feed.Line) bool { return len(line.Changes) > 0 }))
			s.put(0, g.child(3), n+2)
			_, err := call(s, s.Client(0).Commit, &pb.CommitRequest{ProjectId: "other", Mode: pb.CommitRequest_NON_TRANSACTIONAL, Mutations: []*pb.Mutation{set(g.Key, n)}})
			s.must(err)
			s.leap(25 * time.Minute)
			s.sleep(65 * time.Second)
		}
		for i := range s.Machines {
			s.refill(i)
			s.settle()
		}
		c.expectLines(0, "0>1", "0>1", "0>1", "0>1", "1>2", "2>3", "3>4", "4>5")
	})
}

func TestInitialReadLosesItsPinAfterADay(t *testing.T) {
	playOnce(t, 1, tinyLines(three), func(s *script) {
		g := s.newGroup()
		s.enlarge(g, 2)
		c := &consumer{script: s, request: feed.Request{Filter: wholeProject, Initial: true}}
		s.must(c.follow(0, func(feed.Line) bool { return true }))
		s.put(0, g.child(1), 2)
		dawdle := func(halfHours int) {
			for range halfHours {
				s.leap(30 * time.Minute)
				s.must(c.twin().follow(0, func(line feed.Line) bool { return len(line.Changes) > 0 }))
			}
			s.sleep(125 * time.Second)
		}
		dawdle(47)
		c.twin().expectLines(0, "0>1", "0>1", "1>2")
		dawdle(1)
		s.leap(31 * time.Minute)
		s.sleep(125 * time.Second)
		c.expectLost(0, feed.ErrTooOld)
	})
}

// A position at a commit's time must not come before another leader's commit of that same time has been given.
func TestCommitsOfOneMicrosecondShareALine(t *testing.T) {
	playOnce(t, 1, three, func(s *script) {
		for range 2000 {
			a, b, c := s.groupAt(0), s.groupAt(1), s.consumerAt(2)
			var first time.Time
			wait := s.meanwhile(func() { first = s.put(0, a.Key, 1) })
			second := s.put(1, b.Key, 2)
			wait()
			if first.Equal(second) {
				s.must(c.follow(2, func(line feed.Line) bool { return len(line.Changes) > 0 }))
				c.expectLines(0, "0>1 0>2")
				return
			}
		}
		s.failf("no two commits shared a time")
	})
}

func TestCommitInPartsResumesAfterAnyPartOnAnyNode(t *testing.T) {
	play(t, tinyLines(firestoreFive), func(s *script) {
		c := s.consumerAt(0)
		var mutations []*pb.Mutation
		var want []string
		for n := range int64(9) {
			mutations, want = append(mutations, set(s.newGroup().Key, n+1)), append(want, fmt.Sprint("0>", n+1))
		}
		s.must(s.commit(0, s.begin(0), mutations...))
		for n := range want {
			s.must(c.follow(n%5, func(line feed.Line) bool {
				if last := n == len(want)-1; len(line.Changes) > 0 && line.More() == last {
					s.failf("part %d says that more follows: %v", n, line.More())
				}
				return len(line.Changes) > 0
			}))
		}
		c.expectLines(0, want...)
	})
}

func TestFeedLeavesOutWhatChangedNothing(t *testing.T) {
	play(t, three, func(s *script) {
		g, c := s.newGroup(), s.consumerAt(0)
		s.put(0, g.Key, 1)
		s.put(0, g.Key, 1)
		s.must(s.write(0, remove(g.child(1))))
		s.must(s.commit(0, s.begin(0), set(g.child(2), 2), remove(g.child(2)), set(g.Key, 7), set(g.Key, 1)))
		s.refused(s.commit(0, s.begin(0), set(s.newGroup().Key, 8), insert(g.Key, 9)), dberr.Exists, "exists")
		s.put(0, g.Key, 3)
		c.expectLines(1, "0>1", "1>3")
	})
}

func TestResetEndsItsProjectsPositionsAndNoOthers(t *testing.T) {
	play(t, three, func(s *script) {
		reset := func(project string) {
			_, err := s.node(0).Cluster.Update(context.Background(), func(c *placement.Catalog) error {
				c.Erase(project, s.node(0).Clock.Now())
				return nil
			})
			s.must(err)
		}
		g, c := s.newGroup(), s.consumerAt(0)
		before := s.put(0, g.Key, 1)
		s.settle()
		reset("other")
		s.settle()
		c.expectLines(1, "0>1")

		open := c.twin()
		wait := s.meanwhile(func() {
			if err := open.follow(2, func(feed.Line) bool { return false }); !errors.Is(err, feed.ErrReplaced) {
				s.failf("an open feed ended with %v", err)
			}
		})
		s.sleep(time.Second)
		reset(project)
		wait()
		s.settle()
		for i := range s.Machines {
			c.expectLost(i, feed.ErrReplaced)
		}
		c.request.Since = before.Format(time.RFC3339Nano)
		c.expectLost(0, feed.ErrReplaced)

		c = s.consumerAt(0)
		s.put(0, g.Key, 2)
		c.expectLines(1, "0>2")
	})
}

func TestRestoreAndRecoveryEndEveryPosition(t *testing.T) {
	play(t, three, func(s *script) {
		ctx, c := context.Background(), s.consumerAt(0)
		backup, err := s.node(0).Service.Snapshot(ctx, opsapi.Selection{})
		s.must(err)
		s.must(s.node(0).Service.BeginRestore(ctx, backup))
		s.must(s.node(0).Service.FinishRestore(ctx, backup))
		c.expectLost(1, feed.ErrReplaced)

		c = s.consumerAt(0)
		s.settle()
		beforeRecovery := s.process.Wall()
		s.Isolate(1)
		s.put(0, s.groupAt(0).Key, 1)
		s.recoverFrom(1)
		c.expectLost(0, feed.ErrOtherCluster)

		// A time names no cluster, and nothing of the project has survived to say that it had changes.
		c.request.Since = beforeRecovery.Format(time.RFC3339Nano)
		c.expectLost(0, feed.ErrTooOld)
	})
}
