package googleadmin

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/datastore/admin/apiv1/adminpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
)

// The register forgets the oldest operations beyond either of these.
const maxOperations, maxLedgerBytes = 500, 512 << 10

// ledger is the register's value.
type ledger struct {
	LastID uint64 `json:"LastID"`
	// Operations are in order of ID.
	Operations []*operation `json:"Operations"`
}

func (s *Server) loadLedger(ctx context.Context) (l ledger, version int64, err error) {
	value, version, err := s.node.Store.Register("operations").Load(ctx)
	if err == nil && version != 0 {
		err = json.Unmarshal(value, &l)
	}
	return l, version, err
}

// changeLedger runs edit again whenever a rival came first.
func (s *Server) changeLedger(ctx context.Context, edit func(*ledger)) error {
	for {
		l, version, err := s.loadLedger(ctx)
		if err != nil {
			return err
		}
		edit(&l)
		value, err := json.Marshal(l)
		for err == nil && len(l.Operations) > 1 && (len(l.Operations) > maxOperations || len(value) > maxLedgerBytes) {
			// A running import or export is the last to go.
			oldest := max(slices.IndexFunc(l.Operations, func(op *operation) bool { return op.done() || op.Node == 0 }), 0)
			l.Operations = slices.Delete(l.Operations, oldest, oldest+1)
			value, err = json.Marshal(l)
		}
		if err != nil {
			return err
		}
		if swapped, err := s.node.Store.Register("operations").Swap(ctx, version, value); swapped || err != nil {
			return err
		}
	}
}

// enter gives a new operation its ID, and lists it.
func (s *Server) enter(ctx context.Context, op *operation) error {
	op.Start, op.Catalog = time.Now(), s.node.Cluster.Catalog().Version
	return s.changeLedger(ctx, func(l *ledger) {
		l.LastID++
		op.ID, l.Operations = l.LastID, append(l.Operations, op)
	})
}

func (s *Server) announce(ctx context.Context, op *operation) (*longrunningpb.Operation, error) {
	if err := s.enter(ctx, op); err != nil {
		return nil, dberr.New(dberr.Unknown, "the indexes were changed, but the operation could not be recorded: %v", err)
	}
	return s.describe(ctx, op)
}

// conclude records how an operation ended, unless that is already known.
func (s *Server) conclude(ctx context.Context, op *operation) error {
	return s.changeLedger(ctx, func(l *ledger) {
		for _, listed := range l.Operations {
			if listed.ID == op.ID && listed.done() {
				op.outcome = listed.outcome
			} else if listed.ID == op.ID {
				listed.outcome = op.outcome
			}
		}
	})
}

// describe brings an operation up to date, and returns it as a client sees it.
func (s *Server) describe(ctx context.Context, op *operation) (*longrunningpb.Operation, error) {
	if op.done() {
		return op.proto()
	}
	var err error
	switch op.Type {
	case adminpb.OperationType_CREATE_INDEX:
		err = s.followBuild(ctx, op)
	case adminpb.OperationType_DELETE_INDEX:
		op.finish(nil)
	default:
		err = s.followJob(ctx, op, false)
	}
	if err == nil && op.done() {
		err = s.conclude(ctx, op)
	}
	if err != nil {
		return nil, err
	}
	return op.proto()
}

// operationsOf returns the operations of the project that a name starts with.
func (s *Server) operationsOf(ctx context.Context, name string) ([]*operation, error) {
	rest, ok := strings.CutPrefix(name, "projects/")
	if !ok {
		return nil, dberr.Invalidf("the name %.200q does not start with projects/", name)
	}
	project, _, _ := strings.Cut(rest, "/")
	if err := s.accept(project); err != nil {
		return nil, err
	}
	l, _, err := s.loadLedger(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the list of operations: %w", err)
	}
	return slices.DeleteFunc(l.Operations, func(op *operation) bool { return op.Project != project }), nil
}

func (s *Server) find(ctx context.Context, name string) (*operation, error) {
	all, err := s.operationsOf(ctx, name)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(all, func(op *operation) bool { return op.name() == name }); i >= 0 {
		return all[i], nil
	}
	return nil, dberr.New(dberr.NotFound, "there is no operation %.200q", name)
}

// GetOperation implements the RPC.
func (s *Server) GetOperation(ctx context.Context, req *longrunningpb.GetOperationRequest) (*longrunningpb.Operation, error) {
	op, err := s.find(ctx, req.GetName())
	if err != nil {
		return nil, err
	}
	return s.describe(ctx, op)
}

// ListOperations implements the RPC.
func (s *Server) ListOperations(ctx context.Context, req *longrunningpb.ListOperationsRequest) (*longrunningpb.ListOperationsResponse, error) {
	all, err := s.operationsOf(ctx, req.GetName())
	if err != nil {
		return nil, err
	}
	page, next, err := pageOf(req, all, func(op *operation) uint64 { return op.ID })
	if err != nil {
		return nil, err
	}
	resp := &longrunningpb.ListOperationsResponse{NextPageToken: next, Operations: make([]*longrunningpb.Operation, len(page))}
	for i, op := range page {
		if resp.Operations[i], err = s.describe(ctx, op); err != nil {
			return nil, err
		}
	}
	return resp, nil
}

// WaitOperation implements the RPC. When time is nearly up it returns the operation as it stands.
func (s *Server) WaitOperation(ctx context.Context, req *longrunningpb.WaitOperationRequest) (*longrunningpb.Operation, error) {
	op, err := s.find(ctx, req.GetName())
	if err != nil {
		return nil, err
	}
	patience := ctx
	if req.GetTimeout() != nil {
		var cancel context.CancelFunc
		patience, cancel = context.WithTimeout(ctx, req.GetTimeout().AsDuration())
		defer cancel()
	}
	return s.await(ctx, patience, op)
}

func (s *Server) await(ctx, patience context.Context, op *operation) (*longrunningpb.Operation, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		described, err := s.describe(ctx, op)
		if err != nil || described.GetDone() || sched.Sleep(patience, sched.Real{}, pause) != nil {
			return described, err
		}
	}
}

// DeleteOperation implements the RPC. It forgets the operation, and does not stop it.
func (s *Server) DeleteOperation(ctx context.Context, req *longrunningpb.DeleteOperationRequest) (*emptypb.Empty, error) {
	op, err := s.find(ctx, req.GetName())
	if err != nil {
		return nil, err
	}
	return &emptypb.Empty{}, s.changeLedger(ctx, func(l *ledger) {
		l.Operations = slices.DeleteFunc(l.Operations, func(listed *operation) bool { return listed.ID == op.ID })
	})
}

// CancelOperation implements the RPC.
func (s *Server) CancelOperation(ctx context.Context, req *longrunningpb.CancelOperationRequest) (*emptypb.Empty, error) {
	op, err := s.find(ctx, req.GetName())
	if err != nil {
		return nil, err
	}
	if _, err := s.describe(ctx, op); err != nil || op.done() {
		return &emptypb.Empty{}, err
	}
	if op.Node != 0 {
		return &emptypb.Empty{}, s.followJob(ctx, op, true)
	}
	return nil, dberr.New(dberr.Precondition, "a build cannot be cancelled; delete index %d", op.Index.ID)
}
