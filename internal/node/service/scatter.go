package service

import (
	"context"
	"encoding/hex"
	"errors"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/node/service/cover"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/query"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// lackingDetail is the detail of a refusal that names the only slots that it is for, in hexadecimal.
const lackingDetail = "lacking"

// checkSlots refuses a view that does not have all the slots whole, as far back as a time.
func checkSlots(slots cover.Slots, view *replica.View, at hlc.Timestamp) error {
	var lacking cover.Slots
	refusal := replica.ErrNoHistory
	for i := range view.Held.Layout {
		held := view.Held.Has(i)
		if !slots.Has(i) || (held && (view.At == 0 || at >= view.Held.TakenAt(i))) {
			continue
		}
		if lacking == nil {
			lacking = make(cover.Slots, len(view.Held.Layout))
		}
		lacking[i] = 1
		if !held {
			refusal = raftgroup.ErrNotHeld
		}
	}
	if lacking == nil {
		return nil
	}
	return refusal.WithDetails(map[string]string{lackingDetail: hex.EncodeToString(lacking)})
}

// picker returns a test of whether a group is in some slots.
func picker(slots cover.Slots, layout raftgroup.Layout) func(root entity.Key) bool {
	return func(root entity.Key) bool { return len(slots) == 0 || slots[layout.Index(raftgroup.ID(root))] != 0 }
}

func listsNamespaces(q compiled) bool { return q.Metadata() && q.EntitiesOnly() }

// withSource runs read on this node's rows for a query: those of its ancestor's group, or else of some slots.
func (s *Service) withSource(ctx context.Context, q compiled, p entity.Partition, how txn.Consistency, slots cover.Slots, read func(query.Source) error) error {
	ancestor, scoped := q.Ancestor()
	switch {
	case scoped:
		how.Scope = replica.Scope{Prefix: string(ancestor), Kind: q.Kind()}
	case listsNamespaces(q):
		how.Scope = replica.Scope{Prefix: entity.ProjectPrefix(p.Project)}
	case q.Metadata():
		how.Scope = replica.Scope{Prefix: p.Prefix()}
	default:
		how.Scope = replica.Scope{Prefix: p.Prefix(), Kind: q.Kind()}
	}
	how.Scope.EntitiesOnly = q.EntitiesOnly()
	inView := func(view *replica.View) error {
		if !scoped {
			if err := checkSlots(slots, view, view.At); err != nil {
				return err
			}
		}
		taken, err := s.queries.Take(ctx, 1)
		if err != nil {
			return err
		}
		defer s.queries.Give(taken)
		var rows replica.Rows
		if scoped && !how.Eventual {
			var group replica.Group
			if group, err = view.Group(ancestor.Root()); err == nil {
				rows, err = group.Rows(ctx, how.Scope)
			}
		} else {
			rows, err = view.Rows(ctx, how.Scope)
		}
		if err != nil {
			return err
		}
		src := query.Source{Reader: rows.Reader, Composites: rows.Composites, EntitiesOnly: rows.EntitiesOnly}
		if len(slots) > 0 {
			src.Keep = picker(slots, s.host.Layout())
		}
		return read(src)
	}
	if scoped {
		return s.txn.Reader.Read(ctx, how, []entity.Key{ancestor.Root()}, inView)
	}
	return s.txn.GlobalReader.Read(ctx, how, how.Scope, inView)
}

// readSlots runs read on a view of everything, if this node holds the slots.
func (s *Service) readSlots(ctx context.Context, how txn.Consistency, slots cover.Slots, read func(*replica.View) error) error {
	return s.txn.GlobalReader.Read(ctx, how, replica.Scope{}, func(view *replica.View) error {
		if err := checkSlots(slots, view, view.At); err != nil {
			return err
		}
		return read(view)
	})
}

func runShares[Batch any](ctx context.Context, s *Service, j job[Batch], how txn.Consistency, shares []cover.Share) (batch Batch, stats query.Stats, failed peer.NodeID, err error) {
	if len(shares) == 1 && shares[0].Node == s.Endpoint.ID() {
		err = s.withSource(ctx, j, j.partition, how, shares[0].Slots, func(src query.Source) (err error) {
			batch, stats, err = j.Run(ctx, src)
			return err
		})
		return batch, stats, shares[0].Node, err
	}
	body, err := proto.Marshal(j.request)
	if err != nil {
		return batch, stats, 0, err
	}
	_, aggregates := j.request.(*pb.RunAggregationQueryRequest)
	batch, stats, err = j.Gather(ctx, len(shares), func(ctx context.Context, parts []int, request []byte) ([][]byte, error) {
		replies, errs := make([][]byte, len(parts)), make([]error, len(parts))
		err := sched.Parallel(s.Sched, len(parts), func(i int) error {
			sh := shares[parts[i]]
			replies[i], errs[i] = queryPartCall.Call(ctx, s.Endpoint, sh.Node, queryPart{how, sh.Slots, aggregates, body, request})
			return errs[i]
		})
		if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
			failed = shares[parts[i]].Node
		}
		return replies, err
	})
	return batch, stats, failed, err
}

// runInGroup runs an ancestor query on one replica of its group, this node's if it will do.
func runInGroup[Batch any](ctx context.Context, s *Service, j job[Batch], root entity.Key, how *txn.Consistency) (batch Batch, stats query.Stats, err error) {
	ask := func(node peer.NodeID) (batch Batch, err error) {
		// Another node may be asked more than once, and must give all its answers from one state.
		if node != s.Endpoint.ID() && !how.Eventual && how.At == 0 {
			if *how, err = s.txn.Reader.PickReadTime(ctx); err != nil {
				return batch, err
			}
		}
		batch, stats, _, err = runShares(ctx, s, j, *how, []cover.Share{{Node: node}})
		return batch, err
	}
	err = s.txn.Reader.FollowSeats(ctx, func() (err error) {
		batch, err = txn.AskHolders(s.txn.Reader, root, s.partnerFor, ask)
		return err
	})
	return batch, stats, err
}

func runGlobally[Batch any](ctx context.Context, s *Service, j job[Batch], how txn.Consistency) (batch Batch, stats query.Stats, err error) {
	stretch := s.host.Layout().StretchOf(j.partition.Prefix())
	if listsNamespaces(j) {
		stretch = raftgroup.Everywhere
	}
	err = s.covering(ctx, stretch, func(shares []cover.Share) (failed peer.NodeID, err error) {
		batch, stats, failed, err = runShares(ctx, s, j, how, shares)
		return failed, err
	})
	return batch, stats, err
}

// covering runs read on nodes that cover each slot of a stretch once. If one fails it starts
// again without it, or without it for those slots that it says it lacks.
func (s *Service) covering(ctx context.Context, stretch raftgroup.Stretch, read func([]cover.Share) (failed peer.NodeID, err error)) error {
	err := s.txn.Reader.FollowSeats(ctx, func() error { return s.tryCovers(stretch, read) })
	if errors.Is(err, raftgroup.ErrNotHeld) {
		return errUncovered
	}
	return err
}

var errUncovered = dberr.New(dberr.Unavailable, "some entity groups have no replica within this node's reach; try another node")

func (s *Service) tryCovers(stretch raftgroup.Stretch, read func([]cover.Share) (failed peer.NodeID, err error)) error {
	var refusals []cover.Share
	var failure error
	for {
		shares := s.cover(stretch, refusals)
		switch {
		case shares != nil:
		case errors.Is(failure, replica.ErrNoHistory):
			return replica.ErrNoHistory
		case errors.Is(failure, raftgroup.ErrNotHeld):
			return failure
		default:
			return errUncovered
		}
		failed, err := read(shares)
		failure = err
		if !txn.AnotherMayAnswer(err) || failed == 0 {
			return err
		}
		lacking, _ := hex.DecodeString(dberr.From(err).Details[lackingDetail]) // None stands for all.
		refusals = append(refusals, cover.Share{Node: failed, Slots: lacking})
	}
}

// cover returns nil if some slot has no node left to ask.
func (s *Service) cover(stretch raftgroup.Stretch, refusals []cover.Share) []cover.Share {
	held := s.host.Holdings()
	if len(refusals) == 0 && !s.AnyReplica {
		return s.covers.Cover(held, stretch)
	}
	live, first := s.Endpoint.Live(s.member.Catalog().NodeIDs()), s.Endpoint.ID()
	if s.AnyReplica && len(live) > 0 {
		first = live[s.Sched.Random()%uint64(len(live))]
	}
	shares, _ := cover.Least(held.Layout, cover.Of(held.Layout, stretch), cover.From(first, live), refusals)
	return shares
}

// partnerFor returns the node to ask first for a group that this one does not hold.
func (s *Service) partnerFor(root entity.Key) peer.NodeID {
	held := s.host.Holdings()
	return s.covers.Partner(held, held.Layout.Index(raftgroup.ID(root)))
}

// queryPart asks a node for some of a query's rows.
type queryPart struct {
	how        txn.Consistency
	slots      cover.Slots
	aggregates bool
	// body is the client's request; request is the one that query.Gather made.
	body, request []byte
}

var queryPartCall = peer.Method[queryPart, payload]{Name: "replica.query", Lane: peer.Calls}

// AppendWire implements peer.Binary.
func (p *queryPart) AppendWire(b []byte) []byte {
	b = appendConsistency(b, p.how)
	b = wire.AppendBytes(b, p.slots)
	b = wire.AppendBool(b, p.aggregates)
	b = wire.AppendBytes(b, p.body)
	return wire.AppendBytes(b, p.request)
}

// ReadWire implements peer.Binary.
func (p *queryPart) ReadWire(r *wire.Reader) {
	p.how = readConsistency(r)
	p.slots = r.Bytes()
	p.aggregates = r.Bool()
	p.body = r.Bytes()
	p.request = r.Bytes()
}

func (p *queryPart) compile() (compiled, entity.Partition, error) {
	if p.aggregates {
		return recompile(p.body, compileAggregation)
	}
	return recompile(p.body, compileQuery)
}

func recompile[T any, Req interface {
	message[T]
	GetProjectId() string
	GetDatabaseId() string
	GetPartitionId() *pb.PartitionId
}, Q compiled](body []byte, compile func(entity.Partition, Req) (Q, error)) (q compiled, p entity.Partition, err error) {
	req, err := unmarshal[T, Req](body)
	if err == nil {
		p, err = entity.NewPartition(req.GetProjectId(), req.GetDatabaseId(), req.GetPartitionId())
	}
	if err == nil {
		q, err = compile(p, req)
	}
	return q, p, err
}

func (s *Service) serveQueryPart(ctx context.Context, _ peer.NodeID, part queryPart) (reply payload, err error) {
	q, partition, err := part.compile()
	if err != nil {
		return nil, err
	}
	err = s.withSource(ctx, q, partition, part.how, part.slots, func(src query.Source) (err error) {
		reply, err = q.RunPart(ctx, src, part.request)
		return err
	})
	return reply, err
}
