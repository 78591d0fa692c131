// Command counter passes the ceiling on commits to one entity group by spreading
// a count over many. It adds one, and prints the total.
//
//	DATASTORE_EMULATOR_HOST=127.0.0.1:8081 go run ./examples/counter
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"os"
	"sync/atomic"

	"cloud.google.com/go/datastore"

	"github.com/kindred-db/kindred/examples/internal/harness"
)

func main() {
	var c counter
	flag.StringVar(&c.name, "name", "visits", "the counter's `name`")
	flag.IntVar(&c.shards, "shards", 20, "the `number` of shards, from 1 to 1000")
	measure := flag.Duration("measure", 0, "measure several numbers of shards, each for this `time`")
	flag.Parse()
	harness.Main(func(ctx context.Context, client *datastore.Client) error {
		c.client = client
		if *measure > 0 {
			return harness.Measure(ctx, os.Stdout, *measure, trial(client, 1), trial(client, 5), trial(client, 20))
		}
		if c.shards < 1 || c.shards > 1000 {
			return errors.New("-shards must be from 1 to 1000, the most keys that one lookup takes")
		}
		if err := c.increment(ctx); err != nil {
			return err
		}
		total, err := c.total(ctx)
		if err == nil {
			fmt.Println(total)
		}
		return err
	})
}

func trial(client *datastore.Client, shards int) harness.Trial {
	c := counter{client, rand.Text(), shards}
	var acknowledged atomic.Int64
	return harness.Trial{Name: fmt.Sprint("Counter, shards: ", shards), Write: func(ctx context.Context) (harness.Read, error) {
		if err := c.increment(ctx); err != nil {
			return nil, err
		}
		atLeast := acknowledged.Add(1)
		return func(ctx context.Context) (bool, error) {
			total, err := c.total(ctx)
			return total >= atLeast, err
		}, nil
	}}
}
