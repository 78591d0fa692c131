package service

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/feed"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/replica"
)

// FeedLimits bound what a feed holds at once, in bytes.
type FeedLimits struct {
	// Listed is for the keys of the changes to come, Fetched for their versions, and Line for one line's.
	Listed, Fetched, Line int
}

var defaultFeedLimits = FeedLimits{Listed: 1 << 20, Fetched: 512 << 10, Line: 1 << 20}

const (
	// feedIdleTime is how long a feed waits for a change before it moves its position anyway.
	feedIdleTime = 400 * time.Millisecond
	// feedPace is the least time from one poll of a feed to its next. Under load, a poll then serves many commits.
	feedPace = 5 * time.Millisecond
	// feedStepTime bounds a call of Next.
	feedStepTime = 30 * time.Second
	// maxInitialTime is how long history is pinned for a consumer that is reading what exists.
	maxInitialTime = 24 * time.Hour
	// pinEvery is how often such a feed asks for its pin.
	pinEvery = time.Minute
)

// Feed is one consumer's way through a project's changes. It is all the state that there is, and between
// calls it holds nothing of the node's, so it needs no closing. docs/design/change-feed.md has the protocol.
type Feed struct {
	service *Service
	filter  feed.Filter
	limits  FeedLimits
	framer  feed.Framer
	// read is how far changes have gone to the framer, and listed has the next ones.
	read   feed.Position
	listed feed.Page
	// goal is where the last poll, which began at polled, lets the feed go.
	goal   feed.Point
	polled time.Duration
	// pinned is when it last asked for a pin.
	pinned hlc.Timestamp
}

// OpenFeed returns a feed, and the position that it starts from. Only Next can tell whether that is too old.
func (s *Service) OpenFeed(ctx context.Context, req feed.Request) (*Feed, feed.Position, error) {
	ctx, cancel := s.Sched.WithTimeout(ctx, feedStepTime)
	defer cancel()
	start, err := req.Start()
	if err = cmp.Or(err, req.Validate(), s.opened(ctx)); err != nil {
		return nil, start, err
	}
	if start.Cluster == 0 {
		start, err = s.positionAt(ctx, req.Project, start)
	} else if err = s.checkPosition(ctx, req.Project, start, 0); err == nil {
		err = s.checkNotFuture(ctx, start.At)
	}
	if err != nil {
		return nil, start, err
	}
	f := &Feed{service: s, filter: req.Filter, limits: cmp.Or(s.FeedLimits, defaultFeedLimits), read: start}
	f.framer.Limit, f.listed.Through = f.limits.Line, start.Point
	return f, start, nil
}

// positionAt completes a position that has only a time, or none for now.
func (s *Service) positionAt(ctx context.Context, project string, start feed.Position) (feed.Position, error) {
	catalog, err := s.Cluster.Latest(ctx)
	if err != nil {
		return start, err
	}
	start.Cluster, start.Catalog = uint64(catalog.Cluster), catalog.Version
	switch {
	case start.At == 0:
		how, err := s.txn.GlobalReader.Snapshot(ctx)
		start.At = how.At
		return start, err
	case start.At < catalog.LastBreak(project).At:
		return start, feed.ErrReplaced
	}
	return start, s.checkNotFuture(ctx, start.At)
}

// checkNotFuture leaves it to the replicas to say what is too old, since they may keep more than they must.
func (s *Service) checkNotFuture(ctx context.Context, at hlc.Timestamp) error {
	switch err := s.txn.Reader.CheckReadTime(ctx, at); {
	case dberr.Is(err, dberr.Invalid):
		return dberr.Invalidf("a change feed cannot start in the future, at %s", at.RFC3339())
	case !errors.Is(err, replica.ErrNoHistory):
		return err
	}
	return nil
}

// checkPosition judges a position by a catalog that is at least as new as its own, and as a version.
func (s *Service) checkPosition(ctx context.Context, project string, p feed.Position, version uint64) error {
	if p.Cluster != uint64(s.member.Catalog().Cluster) {
		return feed.ErrOtherCluster
	}
	if s.Cluster.Await(ctx, max(p.Catalog, version)) != nil {
		return dberr.New(dberr.Unavailable, "this node has yet to hear what another has of the cluster; try another node")
	}
	return checkUnbroken(s.member.Catalog(), project, p)
}

func checkUnbroken(catalog *placement.Catalog, project string, p feed.Position) error {
	if p.Catalog < catalog.LastBreak(project).Version {
		return feed.ErrReplaced
	}
	return nil
}

// Next returns the next lines, of which there may be none. Once it has caught up, it first waits a
// little for a change. After an error, a new feed may go on from the position of the last line.
func (f *Feed) Next(ctx context.Context) ([]feed.Line, error) {
	s := f.service
	ctx, cancel := s.Sched.WithTimeout(ctx, feedStepTime)
	defer cancel()
	if f.read.Point == f.goal {
		s.awaitChange(ctx, f.read.At)
		if rest := f.polled + feedPace - s.Sched.Now(); rest > 0 {
			_ = sched.Sleep(ctx, s.Sched, rest) // The poll will say if time is up.
		}
	}
	catalog := s.member.Catalog()
	if err := cmp.Or(checkUnbroken(catalog, f.filter.Project, f.read), s.opened(ctx)); err != nil {
		return nil, err
	}
	f.read.Catalog = catalog.Version
	f.read.Initial = f.read.Initial && !f.read.Whole()

	next := f.nextChanges
	if f.read.Initial {
		next = f.nextExisting
	}
	page, err := next(ctx)
	if errors.Is(err, replica.ErrNoHistory) {
		err = feed.ErrTooOld
	}
	if err != nil {
		return nil, err
	}
	f.read.Point = page.Through
	return f.framer.Frame(page, f.read), nil
}

func (f *Feed) nextExisting(ctx context.Context) (feed.Page, error) {
	s := f.service
	if now := s.Clock.Now(); now.Sub(f.pinned) >= pinEvery && now.Sub(f.read.At) < maxInitialTime {
		f.pinned = now
		_ = s.txn.History.PinForFeed(ctx, f.filter.Project, f.read.At) // Without it the read goes on for as long as history lasts.
	}
	page, err := s.gatherFeed(ctx, f.part(stepExisting, feed.Page{Through: feed.EndOf(f.read.At)}, f.limits.Fetched))
	f.listed.Through = page.Through
	return page, err
}

func (f *Feed) nextChanges(ctx context.Context) (page feed.Page, err error) {
	if f.read.Point == f.listed.Through {
		if err := f.list(ctx); err != nil {
			return page, err
		}
	}
	page = f.listed
	if len(page.Changes) == 0 {
		return page, nil
	}
	// Keys are a small part of most changes, and those that do not fit are sent in vain.
	page.Cut(max(f.limits.Fetched/4, 1))
	if page, err = f.service.gatherFeed(ctx, f.part(stepFetch, page, f.limits.Fetched)); err != nil {
		return page, err
	}
	f.listed.Changes = f.listed.Changes[feed.CountThrough(f.listed.Changes, page.Through):]
	return page, nil
}

// list finds the next changes up to the goal, which once reached moves to this node's present. Each replica first sees to it
// that nothing more can commit at or below that time. No cut is taken, since one would hold writes back.
func (f *Feed) list(ctx context.Context) error {
	s := f.service
	if f.read.Compare(f.goal) >= 0 {
		f.goal, f.polled = feed.EndOf(max(s.Clock.Now(), f.read.At)), s.Sched.Now()
	}
	listed, err := s.gatherFeed(ctx, f.part(stepList, feed.Page{Through: f.goal}, f.limits.Listed))
	if err == nil {
		f.listed = listed
	}
	return err
}

func (f *Feed) part(step feedStep, wanted feed.Page, limit int) feedPart {
	return feedPart{step: step, filter: f.filter, after: f.read, wanted: wanted, limit: limit}
}
