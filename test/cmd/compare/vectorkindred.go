package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"golang.org/x/sync/errgroup"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/internal/model/indexconfig"
	"github.com/kindred-db/kindred/internal/testkit/procs"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

func widen(v []float32) []float64 {
	wide := make([]float64, len(v))
	for i, x := range v {
		wide[i] = float64(x)
	}
	return wide
}

func kindredSearcher(p places, dir string) searcher {
	return func(ctx context.Context, data vectorData, searches []search) ([]found, error) {
		binary, err := p.binary(ctx, dir)
		if err != nil {
			return nil, err
		}
		vector, indexFile := index.Vector{Name: "v", Dimension: data.dimension()}, filepath.Join(dir, "index.yaml")
		all, byCategory := index.Definition{Kind: "Item"}, index.Definition{Kind: "Item", Properties: []index.Property{{Name: "category"}}}
		if err := os.WriteFile(indexFile, indexconfig.Format([]index.Definition{all.WithVector(vector), byCategory.WithVector(vector)}), 0o600); err != nil {
			return nil, err
		}
		cluster, err := procs.Start(ctx, procs.Config{Binary: binary, Dir: filepath.Join(dir, "nodes"), Nodes: 1, Flags: []string{"--index-file", indexFile}})
		if err != nil {
			return nil, err
		}
		defer cluster.Close()
		conn, err := dial.Conn(cluster.Node(0).Addr)
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		api := pb.NewDatastoreClient(conn)
		if err := putVectors(ctx, api, data); err != nil {
			return nil, err
		}
		if err := untilIdle(ctx, cluster); err != nil {
			return nil, err
		}
		results, err := timeSearches(searches, func(s search) (ids []int64, _ error) {
			q := qt.Nearest(qt.Project(qt.Select("Item", nil), "__key__"), "v", pb.FindNearest_EUCLIDEAN, neighbours, widen(s.Target)...)
			q.FindNearest.DistanceResultProperty = "distance"
			if s.Category >= 0 {
				q.Filter = qt.Where("category", "=", s.Category)
			}
			resp, err := api.RunQuery(ctx, &pb.RunQueryRequest{ProjectId: "bench", QueryType: &pb.RunQueryRequest_Query{Query: q}})
			for _, r := range resp.GetBatch().GetEntityResults() {
				ids = append(ids, r.GetEntity().GetKey().GetPath()[0].GetId()-1)
			}
			return ids, err
		})
		if used, err := usage(cluster); err == nil {
			log.Printf("  the node has %d MiB in memory", used.memory>>20)
		}
		return results, err
	}
}

// untilIdle waits for the compactions that a load leaves behind.
func untilIdle(ctx context.Context, cluster *procs.Cluster) error {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	for spent := time.Duration(0); ; {
		if err := sched.Sleep(ctx, sched.Real{}, time.Second); err != nil {
			return fmt.Errorf("wait for the node to fall idle: %w", err)
		}
		now, err := usage(cluster)
		if err != nil || now.serverCPU-spent < 50*time.Millisecond {
			return err
		}
		spent = now.serverCPU
	}
}

func putVectors(ctx context.Context, api pb.DatastoreClient, data vectorData) error {
	const atOnce = 100
	writers, ctx := errgroup.WithContext(ctx)
	writers.SetLimit(3)
	for first := 0; first < len(data.vectors) && ctx.Err() == nil; first += atOnce {
		writers.Go(func() error {
			req := &pb.CommitRequest{ProjectId: "bench", Mode: pb.CommitRequest_NON_TRANSACTIONAL}
			for i := first; i < min(first+atOnce, len(data.vectors)); i++ {
				item := qt.Entity(qt.Key("bench", "Item", i+1), qt.Props{"category": i % categories, "v": qt.Vector(widen(data.vectors[i])...)})
				req.Mutations = append(req.Mutations, &pb.Mutation{Operation: &pb.Mutation_Upsert{Upsert: item}})
			}
			_, err := api.Commit(ctx, req)
			return err
		})
	}
	return writers.Wait()
}
