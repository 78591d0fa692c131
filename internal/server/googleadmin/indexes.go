package googleadmin

import (
	"context"
	"slices"
	"strconv"

	"cloud.google.com/go/datastore/admin/apiv1/adminpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/internal/node/indexer"
	"github.com/kindred-db/kindred/internal/opsapi"
)

// CreateIndex implements the RPC. The index is for every project.
func (s *Server) CreateIndex(ctx context.Context, req *adminpb.CreateIndexRequest) (*longrunningpb.Operation, error) {
	if err := s.accept(req.GetProjectId()); err != nil {
		return nil, err
	}
	d, err := definitionOf(req.GetIndex())
	if err != nil {
		return nil, err
	}
	added, err := s.node.Indexes.Declare(ctx, d)
	if err != nil {
		return nil, err
	}
	if len(added) == 0 {
		existing, _ := s.node.Cluster.Catalog().Indexes.Find(d)
		return nil, dberr.New(dberr.Exists, "the index already exists, with the ID %d", existing.ID)
	}
	return s.announce(ctx, &operation{Project: req.GetProjectId(), Type: adminpb.OperationType_CREATE_INDEX, Index: added[0]})
}

// DeleteIndex implements the RPC. The index is out of every live node's catalog on return, so the operation is finished.
func (s *Server) DeleteIndex(ctx context.Context, req *adminpb.DeleteIndexRequest) (*longrunningpb.Operation, error) {
	id, err := s.acceptIndex(req.GetProjectId(), req.GetIndexId())
	if err != nil {
		return nil, err
	}
	deleted, err := s.node.Indexes.Delete(ctx, id)
	if err != nil {
		return nil, err
	}
	return s.announce(ctx, &operation{Project: req.GetProjectId(), Type: adminpb.OperationType_DELETE_INDEX, Index: deleted})
}

// GetIndex implements the RPC.
func (s *Server) GetIndex(ctx context.Context, req *adminpb.GetIndexRequest) (*adminpb.Index, error) {
	id, err := s.acceptIndex(req.GetProjectId(), req.GetIndexId())
	if err != nil {
		return nil, err
	}
	status, err := s.indexStatus(ctx, id)
	if err != nil {
		return nil, err
	}
	return indexProto(req.GetProjectId(), status.Definition, stateProto(status.State)), nil
}

// ListIndexes implements the RPC.
func (s *Server) ListIndexes(ctx context.Context, req *adminpb.ListIndexesRequest) (*adminpb.ListIndexesResponse, error) {
	if err := s.accept(req.GetProjectId()); err != nil {
		return nil, err
	}
	all, err := s.node.Indexes.List(ctx)
	if err != nil {
		return nil, err
	}
	page, next, err := pageOf(req, all, func(s opsapi.IndexStatus) uint64 { return s.ID })
	if err != nil {
		return nil, err
	}
	resp := &adminpb.ListIndexesResponse{NextPageToken: next}
	for _, status := range page {
		resp.Indexes = append(resp.Indexes, indexProto(req.GetProjectId(), status.Definition, stateProto(status.State)))
	}
	return resp, nil
}

func (s *Server) acceptIndex(project, id string) (uint64, error) {
	if err := s.accept(project); err != nil {
		return 0, err
	}
	return indexer.ParseID(id)
}

func (s *Server) indexStatus(ctx context.Context, id uint64) (opsapi.IndexStatus, error) {
	all, err := s.node.Indexes.List(ctx)
	if err != nil {
		return opsapi.IndexStatus{}, err
	}
	if i := slices.IndexFunc(all, func(s opsapi.IndexStatus) bool { return s.ID == id }); i >= 0 {
		return all[i], nil
	}
	return opsapi.IndexStatus{}, indexer.NotFound(id)
}

// followBuild brings the operation that creates an index up to date.
func (s *Server) followBuild(ctx context.Context, op *operation) error {
	if err := s.node.Cluster.Await(ctx, op.Catalog); err != nil {
		return err
	}
	status, err := s.indexStatus(ctx, op.Index.ID)
	op.Entities.Done = status.Walked
	switch {
	case dberr.Is(err, dberr.NotFound):
		op.finish(dberr.New(dberr.Canceled, "the index has been deleted"))
	case err != nil:
		return err
	case status.State != opsapi.IndexCreating:
		op.finish(opsapi.IndexFailure([]opsapi.IndexStatus{status}))
	}
	return nil
}

func definitionOf(sent *adminpb.Index) (index.Definition, error) {
	d := index.Definition{Kind: sent.GetKind(), Ancestor: sent.GetAncestor() == adminpb.Index_ALL_ANCESTORS}
	if !d.Ancestor && sent.GetAncestor() != adminpb.Index_NONE {
		return d, dberr.Invalidf("the index's ancestor must be NONE or ALL_ANCESTORS")
	}
	for _, p := range sent.GetProperties() {
		descending := p.GetDirection() == adminpb.Index_DESCENDING
		if !descending && p.GetDirection() != adminpb.Index_ASCENDING {
			return d, dberr.Invalidf("the direction of %.100q must be ASCENDING or DESCENDING", p.GetName())
		}
		d.Properties = append(d.Properties, index.Property{Name: p.GetName(), Descending: descending})
	}
	if err := d.Validate(); err != nil {
		return d, err
	}
	if d.BuiltIn() {
		return d, dberr.Invalidf("this index is not necessary: single-property indexes are built in")
	}
	return d, nil
}

func stateProto(state opsapi.IndexState) adminpb.Index_State {
	return adminpb.Index_State(adminpb.Index_State_value[string(state)])
}

func indexProto(project string, d index.Definition, state adminpb.Index_State) *adminpb.Index {
	x := &adminpb.Index{ProjectId: project, IndexId: strconv.FormatUint(d.ID, 10), Kind: d.Kind, Ancestor: adminpb.Index_NONE, State: state}
	if d.Ancestor {
		x.Ancestor = adminpb.Index_ALL_ANCESTORS
	}
	for _, p := range d.Properties {
		column := &adminpb.Index_IndexedProperty{Name: p.Name, Direction: adminpb.Index_ASCENDING}
		if p.Descending {
			column.Direction = adminpb.Index_DESCENDING
		}
		x.Properties = append(x.Properties, column)
	}
	if d.HasVector() { // The API has no word for a vector, so it shows as a last property with no direction.
		x.Properties = append(x.Properties, &adminpb.Index_IndexedProperty{Name: d.Vector.Name})
	}
	return x
}
