package service

import (
	"context"
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/feed"
	"github.com/kindred-db/kindred/internal/node/service/cover"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// feedStep is one of the reads that a feed makes of a replica.
type feedStep uint8

const (
	stepList feedStep = iota
	stepFetch
	stepExisting
	// stepDifferences is a revert's fetch.
	stepDifferences
)

// feedPart asks a node for a page of some slots' changes.
type feedPart struct {
	step   feedStep
	filter feed.Filter
	after  feed.Position
	// wanted says how far to go and, to a fetch, which changes there are.
	wanted feed.Page
	// asOf is a revert's later time.
	asOf  hlc.Timestamp
	limit int
	slots cover.Slots
}

// AppendWire implements peer.Binary.
func (p *feedPart) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, p.step)
	b = p.filter.AppendWire(b)
	b = p.after.AppendWire(b)
	b = p.wanted.AppendWire(b)
	b = wire.AppendUint(b, p.asOf)
	b = wire.AppendUint(b, p.limit)
	return wire.AppendBytes(b, p.slots)
}

// ReadWire implements peer.Binary.
func (p *feedPart) ReadWire(r *wire.Reader) {
	p.step = feedStep(r.Uint())
	p.filter.ReadWire(r)
	p.after.ReadWire(r)
	p.wanted.ReadWire(r)
	p.asOf = hlc.Timestamp(r.Int())
	p.limit = int(r.Int())
	p.slots = r.Bytes()
}

var (
	feedPartCall    = peer.Method[feedPart, feed.Page]{Name: "replica.feed", Lane: peer.Calls}
	awaitChangeCall = peer.Method[hlc.Timestamp, struct{}]{Name: "replica.await_change", Lane: peer.Calls}
)

// gatherFeed has nodes that cover each slot once take a step, and merges their pages.
func (s *Service) gatherFeed(ctx context.Context, whole feedPart) (page feed.Page, err error) {
	err = s.covering(ctx, raftgroup.Everywhere, func(shares []cover.Share) (failed peer.NodeID, err error) {
		pages, errs := make([]feed.Page, len(shares)), make([]error, len(shares))
		if err := sched.Parallel(s.Sched, len(shares), func(i int) error {
			pages[i], errs[i] = s.askForFeed(ctx, whole, shares[i], len(shares))
			return errs[i]
		}); err != nil {
			return shares[slices.IndexFunc(errs, func(err error) bool { return err != nil })].Node, err
		}
		page = feed.Merge(pages)
		return 0, nil
	})
	return page, err
}

func (s *Service) askForFeed(ctx context.Context, part feedPart, sh cover.Share, shares int) (feed.Page, error) {
	if shares > 1 {
		mine := picker(sh.Slots, s.host.Layout())
		part.wanted.Changes = slices.DeleteFunc(slices.Clone(part.wanted.Changes), func(c feed.Change) bool { return !mine(c.Key.Root()) })
		if part.step == stepFetch && len(part.wanted.Changes) == 0 {
			return part.wanted, nil
		}
	}
	part.slots, part.limit = sh.Slots, max(part.limit/shares, 1)
	if sh.Node == s.Endpoint.ID() {
		return s.serveFeedPart(ctx, sh.Node, part)
	}
	return feedPartCall.Call(ctx, s.Endpoint, sh.Node, part)
}

func (s *Service) serveFeedPart(ctx context.Context, _ peer.NodeID, part feedPart) (page feed.Page, err error) {
	// A view from before a reset must not serve a position from after it.
	if err := s.checkPosition(ctx, part.filter.Project, part.after, 0); err != nil {
		return page, err
	}
	how := txn.Consistency{At: max(part.wanted.Through.At, part.asOf)}
	err = s.txn.GlobalReader.Read(ctx, how, replica.FeedScope(part.filter), func(view *replica.View) error {
		// Nor the other way round. A node erases its rows a little before it acts on the catalog that says so.
		erased, err := view.Erased()
		if err != nil {
			return err
		}
		if err := s.checkPosition(ctx, part.filter.Project, part.after, erased); err != nil {
			return err
		}
		page, err = s.readFeedPart(ctx, view, part)
		return err
	})
	return page, err
}

func (s *Service) readFeedPart(ctx context.Context, view *replica.View, part feedPart) (feed.Page, error) {
	if err := checkSlots(part.slots, view, part.after.Settled()); err != nil {
		return feed.Page{}, err
	}
	taken, err := s.queries.Take(ctx, 1)
	if err != nil {
		return feed.Page{}, err
	}
	defer s.queries.Give(taken)
	read := replica.FeedRead{Filter: part.filter, Mine: picker(part.slots, view.Held.Layout), After: part.after.Point, Limit: part.limit}
	switch part.step {
	case stepList:
		return view.ListChanges(read)
	case stepFetch:
		return view.FetchChanges(read, part.wanted)
	case stepDifferences:
		return view.FetchDifferences(read, part.wanted)
	default:
		return view.Existing(read)
	}
}

// awaitChange returns once some node of a cover has logged a change after a time, or after feedIdleTime. It only saves polls.
func (s *Service) awaitChange(ctx context.Context, after hlc.Timestamp) {
	shares := s.cover(raftgroup.Everywhere, nil)
	ctx, cancel := s.Sched.WithTimeout(ctx, feedIdleTime)
	defer cancel()
	_ = sched.Parallel(s.Sched, len(shares), func(i int) error {
		defer cancel()
		_, err := awaitChangeCall.Call(ctx, s.Endpoint, shares[i].Node, after)
		return err
	})
}

func (s *Service) serveAwaitChange(ctx context.Context, _ peer.NodeID, after hlc.Timestamp) (struct{}, error) {
	s.Replica.AwaitChange(ctx, after, feedIdleTime)
	return struct{}{}, nil
}
