package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"github.com/spf13/pflag"
)

const (
	neighbours = 10
	// categories divide the vectors evenly. A filtered search is of one.
	categories = 10
)

// search asks for the vectors nearest a target, among those of a category or, if that is negative, among all.
type search struct {
	Target   []float32
	Category int
}

// found is the IDs that a search gave, which are positions in the data, and the time it took.
type found struct {
	IDs  []int64
	Took time.Duration
}

// searcher loads vectors into some store, and then runs each search.
type searcher func(ctx context.Context, data vectorData, searches []search) ([]found, error)

func timeSearches(searches []search, run func(search) ([]int64, error)) (all []found, _ error) {
	for _, s := range searches {
		started := time.Now()
		ids, err := run(s)
		if err != nil {
			return nil, err
		}
		all = append(all, found{ids, time.Since(started)})
	}
	return all, nil
}

// compareVectors is the subcommand that times exact searches for nearest neighbours.
func compareVectors(ctx context.Context, args []string) error {
	var p places
	flags := pflag.NewFlagSet("scripts/bench vectors", pflag.ExitOnError)
	p.add(flags)
	stores := flags.StringSlice("stores", []string{kindredName, "pgvector", "pgvector-plain", "faiss"}, "stores to measure; the others are compared with the first")
	mnist := flags.String("mnist", "", "search the images in this train-images-idx3-ubyte.gz `file`, and not random vectors")
	count := flags.Int("count", 100_000, "random vectors")
	dimension := flags.Int("dimension", 768, "dimension of the random vectors")
	repeats := flags.Int("searches", 15, "searches to time, with a filter and again without")
	if err := flags.Parse(args); err != nil || flags.NArg() > 0 || min(*count, *dimension, *repeats, len(*stores)) < 1 {
		return errors.Join(err, errors.New("vectors takes no arguments but flags, and needs positive numbers and a store"))
	}
	// A store may keep each category apart, so each is searched once before any is timed.
	const warmUp = categories
	each := warmUp + *repeats
	var data vectorData
	var err error
	if *mnist == "" {
		data = randomVectors(*count+each, *dimension)
	} else if data, err = readMNIST(*mnist); err != nil {
		return err
	}
	if len(data.vectors) <= each {
		return errors.New("there are more searches than vectors")
	}
	// The targets are held out of the data.
	targets := data.vectors[len(data.vectors)-each:]
	data.vectors = data.vectors[:len(data.vectors)-each]
	searches := make([]search, 2*each)
	for i, target := range targets {
		searches[i], searches[each+i] = search{target, -1}, search{target, i % categories}
	}

	dir, err := p.scratch()
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	searchers := map[string]searcher{
		kindredName: kindredSearcher(p, dir), "pgvector": pgvectorSearcher("EXTERNAL"), "pgvector-plain": pgvectorSearcher("PLAIN"), "faiss": faissSearcher(dir),
	}
	var results [][]found
	for _, name := range *stores {
		if searchers[name] == nil {
			return fmt.Errorf("no store is named %q", name)
		}
		log.Printf("loading and searching %s", name)
		got, err := searchers[name](ctx, data, searches)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		results = append(results, got)
	}

	fmt.Printf("The %d nearest by Euclidean distance among %d %s of %d dimensions. One server and one client on %s.\n\n",
		neighbours, len(data.vectors), data.name, data.dimension(), machine(ctx))
	fmt.Printf("| Filter | Store | Median | Fastest | %s's median over this | Same neighbours |\n| --- | --- | ---: | ---: | ---: | ---: |\n", (*stores)[0])
	for half, filter := range []string{"None", "One in ten"} {
		timed := func(store int) []found { return results[store][half*each+warmUp : (half+1)*each] }
		first, _ := medianAndLeast(timed(0))
		for i, name := range *stores {
			median, least := medianAndLeast(timed(i))
			fmt.Printf("| %s | %s | %.1f ms | %.1f ms | %.2f | %d of %d |\n", filter, name, median, least, first/median, agreeing(timed(0), timed(i)), neighbours**repeats)
		}
	}
	return nil
}

func medianAndLeast(all []found) (median, least float64) {
	var ms []float64
	for _, f := range all {
		ms = append(ms, f.Took.Seconds()*1e3)
	}
	slices.Sort(ms)
	return ms[len(ms)/2], ms[0]
}

func agreeing(a, b []found) (same int) {
	for i := range a {
		for _, id := range a[i].IDs {
			if slices.Contains(b[i].IDs, id) {
				same++
			}
		}
	}
	return same
}
