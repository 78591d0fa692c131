package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/query/gql"
)

// dataFlags are the flags of the commands that read and write entities, and their connection.
type dataFlags struct {
	clientFlags
	partitionFlags
	eventual bool
	readTime pastTime

	store pb.DatastoreClient
	out   io.Writer
}

// command gives cmd the flags, and makes it call run while connected.
func (d *dataFlags) command(cmd *cobra.Command, run func(context.Context, []string) error) *cobra.Command {
	d.clientFlags.add(cmd.Flags())
	d.partitionFlags.add(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		target, err := d.target()
		if err != nil {
			return err
		}
		conn, err := target.Conn()
		if err != nil {
			return err
		}
		defer conn.Close()
		d.store, d.out = pb.NewDatastoreClient(plainErrors{conn, target, d.readTime}), cmd.OutOrStdout()
		return run(cmd.Context(), args)
	}
	return cmd
}

func (d *dataFlags) addConsistency(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&d.eventual, "eventual", false, "read a replica as it is, which may be stale")
	addReadTime(cmd, &d.readTime)
	cmd.MarkFlagsMutuallyExclusive("eventual", "read-time")
}

func (d *dataFlags) readOptions() *pb.ReadOptions {
	if !d.readTime.IsZero() {
		return &pb.ReadOptions{ConsistencyType: &pb.ReadOptions_ReadTime{ReadTime: timestamppb.New(d.readTime.Time)}}
	}
	if !d.eventual {
		return nil
	}
	return &pb.ReadOptions{ConsistencyType: &pb.ReadOptions_ReadConsistency_{ReadConsistency: pb.ReadOptions_EVENTUAL}}
}

func (d *dataFlags) keys(texts []string) (keys []*pb.Key, err error) {
	keys = make([]*pb.Key, len(texts))
	for i := 0; i < len(texts) && err == nil; i++ {
		keys[i], err = d.key(texts[i])
	}
	return keys, err
}

func (d *dataFlags) format(key *pb.Key) string { return printable(gql.FormatKey(key, d.id())) }

// commit applies one mutation of a key, and prints what came of it.
func (d *dataFlags) commit(ctx context.Context, key *pb.Key, m *pb.Mutation, done string) error {
	resp, err := d.store.Commit(ctx, &pb.CommitRequest{
		ProjectId: key.GetPartitionId().GetProjectId(), DatabaseId: key.GetPartitionId().GetDatabaseId(),
		Mode: pb.CommitRequest_NON_TRANSACTIONAL, Mutations: []*pb.Mutation{m},
	})
	if err != nil {
		return fmt.Errorf("%s: %w", d.format(key), err)
	}
	result := resp.GetMutationResults()[0]
	if result.GetConflictDetected() {
		return fmt.Errorf("%s is not at version %d, so it was left alone", d.format(key), m.GetBaseVersion())
	}
	if result.GetKey() != nil {
		key = result.GetKey()
	}
	if d.json {
		return printJSON(d.out, struct {
			Key     string `json:"Key"`
			Version int64  `json:"Version,string"`
		}{gql.FormatKey(key, d.id()), result.GetVersion()})
	}
	_, err = fmt.Fprintf(d.out, "%s %s at version %d\n", done, d.format(key), result.GetVersion())
	return err
}

// plainErrors is a connection whose errors are the node's own words, without gRPC's wrapping.
type plainErrors struct {
	*grpc.ClientConn
	target dial.Target
	// readTime is named in an error that is about it.
	readTime pastTime
}

// Invoke implements grpc.ClientConnInterface.
func (c plainErrors) Invoke(ctx context.Context, method string, req, reply any, options ...grpc.CallOption) error {
	ctx, stop := c.target.WhileAlive(ctx)
	defer stop()
	var reached peer.Peer
	err := c.ClientConn.Invoke(ctx, method, req, reply, append(options, grpc.Peer(&reached))...)
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	failure := dberr.FromStatus(err)
	lines := strings.Split(strings.TrimSpace(failure.Message), "\n") // A recommended index has several.
	for i, line := range lines {
		lines[i] = printable(line)
	}
	message := strings.Join(lines, "\n")
	// The connection's state would not tell: it changes only after the call has failed.
	if reached.Addr == nil && failure.Kind == dberr.Unavailable {
		return cmp.Or(c.target.Reachable(ctx), fmt.Errorf("no node answers at %s: %s", c.target, message))
	}
	if !c.readTime.IsZero() && failure.Reason == dberr.ReasonReadTime {
		return fmt.Errorf("--read-time is %s: %s `kindred status` shows the earliest time that can be read", &c.readTime, message)
	}
	return errors.New(message)
}
