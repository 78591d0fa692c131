package googleadmin

import (
	"fmt"
	"strconv"
	"time"

	"cloud.google.com/go/datastore/admin/apiv1/adminpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/bulk/exportfile"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/internal/peer"
)

// operation is one entry of the register.
type operation struct {
	ID      uint64                `json:"ID"`
	Project string                `json:"Project"`
	Type    adminpb.OperationType `json:"Type"`
	Labels  map[string]string     `json:"Labels,omitempty"`
	Start   time.Time             `json:"Start"`
	outcome

	// Index was created or deleted by this version of the catalog.
	Index   index.Definition `json:"Index,omitzero"`
	Catalog uint64           `json:"Catalog,omitempty"`

	// Node runs an import from URL, or an export to it, as its job of this number.
	Node     peer.NodeID       `json:"Node,omitempty"`
	Job      uint64            `json:"Job,omitempty"`
	URL      string            `json:"URL,omitempty"`
	Filter   exportfile.Filter `json:"Filter,omitzero"`
	Database string            `json:"Database,omitzero"`
}

// outcome is the part of an operation that changes.
type outcome struct {
	Entities progress `json:"Entities"`
	Bytes    progress `json:"Bytes"`
	// End is zero until the operation is over.
	End     time.Time    `json:"End,omitzero"`
	Failure *dberr.Error `json:"Failure,omitempty"`
	// Output is an export's overall metadata file.
	Output string `json:"Output,omitempty"`
}

type progress struct {
	Done      int64 `json:"Done"`
	Estimated int64 `json:"Estimated"`
}

func (p progress) proto() *adminpb.Progress {
	return &adminpb.Progress{WorkCompleted: p.Done, WorkEstimated: p.Estimated}
}

func (o *outcome) done() bool { return !o.End.IsZero() }

func (o *outcome) finish(err error) {
	o.End = time.Now()
	if err != nil {
		o.Failure = dberr.From(err)
	} else {
		o.Entities.Estimated, o.Bytes.Estimated = o.Entities.Done, o.Bytes.Done
	}
}

func (op *operation) name() string {
	return fmt.Sprintf("projects/%s/operations/%d", op.Project, op.ID)
}

func (op *operation) common() *adminpb.CommonMetadata {
	common := &adminpb.CommonMetadata{StartTime: timestamppb.New(op.Start), OperationType: op.Type, Labels: op.Labels}
	switch {
	case !op.done():
		common.State = adminpb.CommonMetadata_PROCESSING
		return common
	case op.Failure == nil:
		common.State = adminpb.CommonMetadata_SUCCESSFUL
	case op.Failure.Kind == dberr.Canceled:
		common.State = adminpb.CommonMetadata_CANCELLED
	default:
		common.State = adminpb.CommonMetadata_FAILED
	}
	common.EndTime = timestamppb.New(op.End)
	return common
}

// messages returns the operation's metadata, and its response should it succeed.
func (op *operation) messages() (metadata, response proto.Message) {
	filter := &adminpb.EntityFilter{Kinds: op.Filter.Kinds, NamespaceIds: op.Filter.Namespaces}
	state := adminpb.Index_READY
	switch op.Type {
	case adminpb.OperationType_EXPORT_ENTITIES:
		return &adminpb.ExportEntitiesMetadata{
			Common: op.common(), ProgressEntities: op.Entities.proto(), ProgressBytes: op.Bytes.proto(), EntityFilter: filter, OutputUrlPrefix: op.URL,
		}, &adminpb.ExportEntitiesResponse{OutputUrl: op.Output}
	case adminpb.OperationType_IMPORT_ENTITIES:
		return &adminpb.ImportEntitiesMetadata{
			Common: op.common(), ProgressEntities: op.Entities.proto(), ProgressBytes: op.Bytes.proto(), EntityFilter: filter, InputUrl: op.URL,
		}, &emptypb.Empty{}
	case adminpb.OperationType_DELETE_INDEX:
		state = adminpb.Index_DELETING
	}
	return &adminpb.IndexOperationMetadata{
		Common: op.common(), ProgressEntities: op.Entities.proto(), IndexId: strconv.FormatUint(op.Index.ID, 10),
	}, indexProto(op.Project, op.Index, state)
}

func (op *operation) proto() (*longrunningpb.Operation, error) {
	metadata, response := op.messages()
	out := &longrunningpb.Operation{Name: op.name(), Done: op.done()}
	var err error
	if out.Metadata, err = anypb.New(metadata); err != nil || !op.done() {
		return out, err
	}
	if op.Failure != nil {
		out.Result = &longrunningpb.Operation_Error{Error: op.Failure.GRPCStatus().Proto()}
		return out, nil
	}
	packed, err := anypb.New(response)
	out.Result = &longrunningpb.Operation_Response{Response: packed}
	return out, err
}
