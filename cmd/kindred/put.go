package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/bulk/exportfile"
	"github.com/kindred-db/kindred/query/gql"
)

type putFlags struct {
	dataFlags
	unindexed []string
	ifVersion int64
}

func putCommand() *cobra.Command {
	var f putFlags
	cmd := &cobra.Command{
		Use:   "put {KEY [NAME=TEXT | NAME:=LITERAL]... | -}",
		Short: "Write an entity",
		Long: "Write an entity, in place of any that has its key. NAME=TEXT is a string, and NAME:=LITERAL is\n" +
			"any value of GQL. A key that ends in a kind, and is written without KEY( ), is given a new ID.\n\n" +
			"With - it reads entities as JSON Lines from standard input, and commits each in turn.\n\n" + keyHelp,
		Example: `  kindred put --project demo "Book, 'default', Greeting" text=Hello stars:=5 "date:=DATE('2024-05-31')"` + "\n" +
			`  kindred get --project demo "Task, 7" --json | sed s/milk/tea/ | kindred put -`,
		Args:        cobra.MinimumNArgs(1),
		Annotations: map[string]string{flagsOnly: "if-version"},
	}
	cmd.Flags().StringSliceVar(&f.unindexed, "unindexed", nil, "leave these `properties` out of the indexes, as a string over 1,500 bytes must be")
	cmd.Flags().Int64Var(&f.ifVersion, "if-version", 0, "write only if the entity is still at this `version`")
	return f.command(cmd, func(ctx context.Context, args []string) error {
		if args[0] == standardStream {
			if len(args) > 1 || f.ifVersion != 0 || f.unindexed != nil {
				return usagef("with -, the input says everything; leave out properties, --unindexed and --if-version")
			}
			return readStream(cmd, standardStream, func(name string, in io.Reader) error { return f.putLines(ctx, name, in) })
		}
		entity, err := f.entity(args[0], args[1:])
		if err != nil {
			return err
		}
		return f.put(ctx, entity)
	})
}

func (f *putFlags) put(ctx context.Context, e *pb.Entity) error {
	return f.commit(ctx, e.GetKey(), onlyAt(f.ifVersion, &pb.Mutation{Operation: &pb.Mutation_Upsert{Upsert: e}}), "Wrote")
}

// onlyAt makes a mutation depend on the entity's version, unless that is zero.
func onlyAt(version int64, m *pb.Mutation) *pb.Mutation {
	if version != 0 {
		m.ConflictDetectionStrategy = &pb.Mutation_BaseVersion{BaseVersion: version}
	}
	return m
}

func (f *putFlags) putLines(ctx context.Context, name string, in io.Reader) error {
	for e, err := range exportfile.ReadJSONLines(name, in) {
		if err != nil {
			return err
		}
		own, usual := e.GetKey().GetPartitionId(), f.id()
		if own.GetProjectId() == "" {
			usual.DatabaseId, usual.NamespaceId = cmp.Or(own.GetDatabaseId(), f.database), cmp.Or(own.GetNamespaceId(), f.namespace)
			e.Key.PartitionId = usual
			if usual.GetProjectId() == "" {
				return errNoProject
			}
		}
		if err := f.put(ctx, e); err != nil {
			return err
		}
	}
	return nil
}

func (f *putFlags) entity(keyText string, assignments []string) (*pb.Entity, error) {
	key, err := f.key(keyText)
	if err != nil {
		completed, stillBad := f.key(keyText + ", 1")
		if errors.Is(stillBad, errNoProject) {
			return nil, stillBad
		} else if stillBad != nil {
			return nil, err
		}
		key, completed.Path[len(completed.GetPath())-1].IdType = completed, nil
	}
	properties := map[string]*pb.Value{}
	for _, assignment := range assignments {
		name, text, found := strings.Cut(assignment, "=")
		name, isLiteral := strings.CutSuffix(name, ":")
		switch {
		case !found:
			return nil, usagef("%.100q is neither NAME=TEXT nor NAME:=LITERAL", assignment)
		case properties[name] != nil:
			return nil, usagef("the property %q is given twice; for several values, use %s:=\"ARRAY(...)\"", name, name)
		case !isLiteral:
			properties[name] = &pb.Value{ValueType: &pb.Value_StringValue{StringValue: text}}
		default:
			if properties[name], err = gql.ParseValue(text, key.GetPartitionId()); err != nil {
				return nil, usagef("the value of %q: %w", name, err)
			}
		}
	}
	for _, name := range f.unindexed {
		if properties[name] == nil {
			return nil, usagef("--unindexed names %q, which is given no value", name)
		}
		values := []*pb.Value{properties[name]}
		if array := properties[name].GetArrayValue(); array != nil {
			values = array.GetValues()
		}
		for _, v := range values {
			v.ExcludeFromIndexes = true
		}
	}
	return &pb.Entity{Key: key, Properties: properties}, nil
}
