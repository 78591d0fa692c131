package main

import (
	"cmp"
	"os"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/spf13/pflag"

	"github.com/kindred-db/kindred/query/gql"
)

// partitionFlags say where the keys and queries of a command point.
type partitionFlags struct{ project, database, namespace string }

func (p *partitionFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&p.project, "project", "", "the project's `ID` (default $DATASTORE_PROJECT_ID)")
	flags.StringVar(&p.database, "database", "", "the database's `ID`, if not the default one")
	flags.StringVar(&p.namespace, "namespace", "", "the namespace's `name`, if not the default one")
}

var errNoProject = usagef("name the project with --project, or set DATASTORE_PROJECT_ID")

func orUsualProject(given string) string { return cmp.Or(given, os.Getenv("DATASTORE_PROJECT_ID")) }

func (p *partitionFlags) id() *pb.PartitionId {
	return &pb.PartitionId{ProjectId: orUsualProject(p.project), DatabaseId: p.database, NamespaceId: p.namespace}
}

const keyHelp = "A key is written as in GQL, with or without KEY( ): \"Book, 'default', Greeting, 7\". An encoded key also serves."

// key reads a key, which may name a partition of its own.
func (p *partitionFlags) key(text string) (*pb.Key, error) {
	key, err := gql.ParseKey(text, p.id())
	if err != nil {
		return nil, usagef("the key %.100q: %w", text, err)
	}
	if key.GetPartitionId().GetProjectId() == "" {
		return nil, errNoProject
	}
	return key, nil
}
