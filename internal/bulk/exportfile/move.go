package exportfile

import pb "cloud.google.com/go/datastore/apiv1/datastorepb"

// Move rewrites entity, in place, for import into a project and database.
//
// Its key moves, and keeps its namespace. So does each key in its values, at any
// depth and indexed or not, that names the entity's own project or names none.
// Of those, one that names another database keeps that database.
func Move(entity *pb.Entity, project, database string) {
	from := entity.GetKey().GetPartitionId()
	move{from.GetProjectId(), from.GetDatabaseId(), project, database}.entity(entity)
}

type move struct{ fromProject, fromDatabase, toProject, toDatabase string }

func (m move) entity(e *pb.Entity) {
	m.key(e.GetKey())
	for _, v := range e.GetProperties() {
		m.value(v)
	}
}

func (m move) value(v *pb.Value) {
	switch t := v.GetValueType().(type) {
	case *pb.Value_KeyValue:
		m.key(t.KeyValue)
	case *pb.Value_EntityValue:
		m.entity(t.EntityValue)
	case *pb.Value_ArrayValue:
		for _, element := range t.ArrayValue.GetValues() {
			m.value(element)
		}
	}
}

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
