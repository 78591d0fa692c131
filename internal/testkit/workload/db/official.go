package db

import (
	"context"
	"errors"
	"time"

	"cloud.google.com/go/datastore"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/testkit/history"
)

// Official is a DB reached through Google's Go client. An interceptor steers each
// of the client's calls to the chosen node and sends it exactly once, so that
// workloads see, and record, every attempt.
type Official struct {
	client *datastore.Client
	conns  []*grpc.ClientConn
}

// Dial connects to the nodes at the given client addresses.
func Dial(ctx context.Context, addrs []string) (*Official, error) {
	o := &Official{}
	var err error
	if o.client, err = dial.Client(ctx, addrs[0], Project, grpc.WithChainUnaryInterceptor(o.intercept)); err != nil {
		return nil, err
	}
	for _, addr := range addrs {
		conn, err := dial.Conn(addr)
		if err != nil {
			return nil, errors.Join(err, o.Close())
		}
		o.conns = append(o.conns, conn)
	}
	return o, nil
}

// Close ends the connections.
func (o *Official) Close() error {
	return errors.Join(append(each(o.conns, (*grpc.ClientConn).Close), o.client.Close())...)
}

// route passes a call's particulars around the client, to and from the interceptor.
// A transaction keeps the context that it began with, so it keeps one route too.
type route struct {
	ctx       context.Context
	node      int
	loseReply bool
	receipt   Receipt
	err       error
}

type routeKey struct{}

// aim readies r for a call, and returns the context to give the client.
func (r *route) aim(ctx context.Context, node int) context.Context {
	*r = route{ctx: ctx, node: node}
	return context.WithValue(context.WithoutCancel(ctx), routeKey{}, r)
}

// cause prefers the wire's error to what the client made of it.
func (r *route) cause(err error) error {
	if r.err != nil {
		return r.err
	}
	return err
}

var errReplyLost = errors.New("the reply was lost on purpose")

func (o *Official) intercept(ctx context.Context, method string, request, reply any, _ *grpc.ClientConn, _ grpc.UnaryInvoker, options ...grpc.CallOption) error {
	r, _ := ctx.Value(routeKey{}).(*route)
	headers, _ := metadata.FromOutgoingContext(ctx)
	var trailer metadata.MD
	var reached peer.Peer
	options = append(options, grpc.Trailer(&trailer), grpc.Peer(&reached))
	if err := o.conns[r.node].Invoke(metadata.NewOutgoingContext(r.ctx, headers), method, request, reply, options...); err != nil {
		// gRPC calls a broken connection UNAVAILABLE too. Only a node's answer has a trailer.
		s := status.Convert(err)
		kind := dberr.Kind(s.Code())
		if answered, sent := len(trailer) > 0, reached.Addr != nil; sent && !answered && kind != dberr.Deadline {
			kind = dberr.Unknown
		}
		r.err = dberr.New(kind, "%s", s.Message())
		return err
	}
	if committed, ok := reply.(*pb.CommitResponse); ok {
		r.receipt = receiptOf(committed)
	}
	if r.loseReply {
		return errReplyLost
	}
	return nil
}

// record is an entity as the client stores it.
type record struct {
	Tag     string    `datastore:"tag,omitempty"`
	Head    int64     `datastore:"head"`
	Tail    []int64   `datastore:"tail,noindex,omitempty"`
	Expires time.Time `datastore:"expires,omitempty"`
}

func (r record) entity(key string) history.Entity {
	return history.Entity{Key: key, Tag: r.Tag, Values: append([]int64{r.Head}, r.Tail...)}
}

func clientMutation(m Mutation) *datastore.Mutation {
	key := parseKey(m.Key)
	if !m.Exists() {
		return datastore.NewDelete(key)
	}
	stored := &record{m.Tag, m.Values[0], m.Values[1:], expiry(m.Entity)}
	switch m.Verb {
	case Insert:
		return datastore.NewInsert(key, stored)
	case Increment:
		return datastore.NewUpsert(key, &struct{}{}).WithPropertyMask().WithTransforms(datastore.Increment(headProperty, stored.Head))
	default:
		return datastore.NewUpsert(key, stored)
	}
}

func (r *route) get(keys []string, getMulti func([]*datastore.Key, any) error) ([]history.Entity, error) {
	records := make([]record, len(keys))
	err := getMulti(each(keys, parseKey), records)
	perKey, partial := errors.AsType[datastore.MultiError](err)
	if err != nil && !partial {
		return nil, r.cause(err)
	}
	entities := make([]history.Entity, len(keys))
	for i, key := range keys {
		switch {
		case !partial || perKey[i] == nil:
			entities[i] = records[i].entity(key)
		case errors.Is(perKey[i], datastore.ErrNoSuchEntity):
			entities[i].Key = key
		default:
			return nil, perKey[i]
		}
	}
	return entities, nil
}

func (o *Official) query(ctx context.Context, node int, q Query, tx *datastore.Transaction) ([]history.Entity, error) {
	query := datastore.NewQuery(q.Kind)
	switch {
	case q.Ancestor != "":
		query = query.Ancestor(parseKey(q.Ancestor))
	case q.Tag != "":
		query = query.FilterField(tagProperty, "=", q.Tag)
	default:
		query = query.Order(headProperty)
	}
	if tx != nil {
		query = query.Transaction(tx)
	} else if q.Eventual {
		query = query.EventualConsistency()
	}
	var r route
	var records []record
	keys, err := o.client.GetAll(r.aim(ctx, node), query, &records)
	if err != nil {
		return nil, r.cause(err)
	}
	entities := make([]history.Entity, len(keys))
	for i, key := range keys {
		entities[i] = records[i].entity(formatKey(key))
	}
	return entities, nil
}

// Get implements DB.
func (o *Official) Get(ctx context.Context, node int, keys []string) ([]history.Entity, error) {
	var r route
	ctx = r.aim(ctx, node)
	return r.get(keys, func(keys []*datastore.Key, into any) error { return o.client.GetMulti(ctx, keys, into) })
}

// Query implements DB.
func (o *Official) Query(ctx context.Context, node int, q Query) ([]history.Entity, error) {
	return o.query(ctx, node, q, nil)
}

// Write implements DB.
func (o *Official) Write(ctx context.Context, node int, mutations []Mutation) ([]string, error) {
	var r route
	_, err := o.client.Mutate(r.aim(ctx, node), each(mutations, clientMutation)...)
	return r.receipt.Allocated, r.cause(err)
}

// Allocate implements DB.
func (o *Official) Allocate(ctx context.Context, node int, keys []string) ([]string, error) {
	var r route
	given, err := o.client.AllocateIDs(r.aim(ctx, node), each(keys, parseKey))
	return each(given, formatKey), r.cause(err)
}

// Begin implements DB.
func (o *Official) Begin(ctx context.Context, node int, readOnly bool) (Txn, error) {
	var options []datastore.TransactionOption
	if readOnly {
		options = append(options, datastore.ReadOnly)
	}
	t := &officialTxn{db: o}
	var err error
	if t.tx, err = o.client.NewTransaction(t.aim(ctx, node), options...); err != nil {
		return nil, t.cause(err)
	}
	return t, nil
}

type officialTxn struct {
	route
	db *Official
	tx *datastore.Transaction
}

func (t *officialTxn) Get(ctx context.Context, node int, keys []string) ([]history.Entity, error) {
	t.aim(ctx, node)
	return t.get(keys, t.tx.GetMulti)
}

func (t *officialTxn) Query(ctx context.Context, node int, q Query) ([]history.Entity, error) {
	return t.db.query(ctx, node, q, t.tx)
}

func (t *officialTxn) Buffer(mutations []Mutation) error {
	_, err := t.tx.Mutate(each(mutations, clientMutation)...)
	return err
}

func (t *officialTxn) Commit(ctx context.Context, node int, loseReply bool) (Receipt, error) {
	t.aim(ctx, node)
	t.loseReply = loseReply
	if _, err := t.tx.Commit(); err != nil && !errors.Is(err, errReplyLost) {
		return Receipt{}, t.cause(err)
	}
	return t.receipt, nil
}

func (t *officialTxn) Rollback(ctx context.Context, node int) error {
	t.aim(ctx, node)
	return t.cause(t.tx.Rollback())
}
