package googleadmin

import (
	"context"
	"errors"
	"path"
	"strings"
	"time"

	"cloud.google.com/go/datastore/admin/apiv1/adminpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/bulk"
	"github.com/kindred-db/kindred/internal/bulk/exportfile"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/transport"
)

// transferRequest is what the requests to import and to export have in common.
type transferRequest interface {
	proto.Message
	GetProjectId() string
	GetLabels() map[string]string
	GetEntityFilter() *adminpb.EntityFilter
}

func (s *Server) newTransfer(ctx context.Context, req transferRequest, t adminpb.OperationType, url string) (*operation, error) {
	// The whole request is kept in the list of operations. Each set of an export is an open file.
	const maxRequest, maxSets = 16 << 10, 100
	filter := exportfile.Filter{Kinds: req.GetEntityFilter().GetKinds(), Namespaces: req.GetEntityFilter().GetNamespaceIds()}
	if proto.Size(req) > maxRequest {
		return nil, dberr.Invalidf("the request's labels, filter and URL may come to at most %d bytes", maxRequest)
	}
	if max(len(filter.Kinds), 1)*max(len(filter.Namespaces), 1) > maxSets {
		return nil, dberr.Invalidf("the entity filter may name at most %d combinations of kind and namespace", maxSets)
	}
	database, err := transport.RoutedDatabase(ctx)
	if err == nil {
		_, err = entity.NewPartition(req.GetProjectId(), database, nil)
	}
	if err != nil {
		return nil, err
	}
	return &operation{Project: req.GetProjectId(), Database: database, Type: t, Labels: req.GetLabels(), URL: url, Filter: filter}, s.accept(req.GetProjectId())
}

// ImportEntities implements the RPC.
func (s *Server) ImportEntities(ctx context.Context, req *adminpb.ImportEntitiesRequest) (*longrunningpb.Operation, error) {
	op, err := s.newTransfer(ctx, req, adminpb.OperationType_IMPORT_ENTITIES, req.GetInputUrl())
	if err != nil {
		return nil, err
	}
	return s.launch(ctx, op, func() (work, error) {
		source, release, err := s.files.Open("input_url", op.URL)
		if err != nil {
			return work{}, err
		}
		if err := source.CheckWithin(op.Filter); err != nil {
			return work{}, errors.Join(err, release())
		}
		source.Select(op.Filter)
		m := &bulk.Import{Project: op.Project, Database: op.Database}
		return work{
			run: func(ctx context.Context) (string, error) {
				_, err := m.Run(ctx, s.node.Service, source.Entities())
				return "", err
			},
			progress: func() (entities, bytes progress) {
				return progress{m.Written.Load(), source.Count()}, progress{source.BytesRead(), source.Size()}
			},
			release: release,
		}, nil
	})
}

// ExportEntities implements the RPC.
func (s *Server) ExportEntities(ctx context.Context, req *adminpb.ExportEntitiesRequest) (*longrunningpb.Operation, error) {
	op, err := s.newTransfer(ctx, req, adminpb.OperationType_EXPORT_ENTITIES, req.GetOutputUrlPrefix())
	if err != nil {
		return nil, err
	}
	return s.launch(ctx, op, func() (work, error) {
		prefix, name := op.URL, exportfile.Name(time.Now())
		w, err := s.files.Create("output_url_prefix", prefix, name, op.Filter)
		if err != nil {
			return work{}, err
		}
		x := &bulk.Export{Selection: opsapi.Selection{Project: op.Project, Database: op.Database, Namespaces: op.Filter.Namespaces, Kinds: op.Filter.Kinds}}
		return work{
			run: func(ctx context.Context) (string, error) {
				if _, err := x.Run(ctx, s.node.Service, w.Write); err != nil {
					return "", err
				}
				overall, err := w.Finish()
				return strings.TrimSuffix(prefix, "/") + "/" + path.Join(name, overall), err
			},
			progress: func() (entities, bytes progress) {
				return progress{x.Read.Load(), x.Expected.Load()}, progress{Done: x.Bytes.Load()}
			},
			release: w.Close,
		}, nil
	})
}
