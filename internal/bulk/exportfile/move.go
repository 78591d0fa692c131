package exportfile

import (
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"
)

// Move rewrites entity, in place, for import into a project and database.
//
// Its key moves, and keeps its namespace. So does each key in its values, at any
// depth and indexed or not, that names the entity's own project or names none.
// Of those, one that names another database keeps that database.
func Move(entity *pb.Entity, project, database string) {
	from := entity.GetKey().GetPartitionId()
	eachKey(entity, move{from.GetProjectId(), from.GetDatabaseId(), project, database}.key)
}

// MoveToNamespace moves, in place, the key of an entity that has been through Move,
// and each key in its values that is in the same project, database and namespace.
func MoveToNamespace(entity *pb.Entity, namespace string) {
	from := proto.CloneOf(entity.GetKey().GetPartitionId())
	eachKey(entity, func(key *pb.Key) {
		if p := key.GetPartitionId(); p != nil && proto.Equal(p, from) {
			p.NamespaceId = namespace
		}
	})
}

func eachKey(e *pb.Entity, visit func(*pb.Key)) {
	visit(e.GetKey())
	for _, v := range e.GetProperties() {
		eachKeyIn(v, visit)
	}
}

func eachKeyIn(v *pb.Value, visit func(*pb.Key)) {
	switch t := v.GetValueType().(type) {
	case *pb.Value_KeyValue:
		visit(t.KeyValue)
	case *pb.Value_EntityValue:
		eachKey(t.EntityValue, visit)
	case *pb.Value_ArrayValue:
		for _, element := range t.ArrayValue.GetValues() {
			eachKeyIn(element, visit)
		}
	}
}

type move struct{ fromProject, fromDatabase, toProject, toDatabase string }

func (m move) key(key *pb.Key) {
	project, database := key.GetPartitionId().GetProjectId(), key.GetPartitionId().GetDatabaseId()
	if key == nil || project != "" && project != m.fromProject {
		return
	}
	if database == m.fromDatabase || project == "" && database == "" {
		database = m.toDatabase
	}
	key.PartitionId = &pb.PartitionId{ProjectId: m.toProject, DatabaseId: database, NamespaceId: key.PartitionId.GetNamespaceId()}
}
