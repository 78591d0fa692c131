// Command client writes through one node of a cluster, and then shows what strong
// reads and global queries see on each node as the write spreads.
//
//	docker compose up --detach --wait
//	go run ./examples/client
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/datastore"
	"google.golang.org/grpc/status"
)

// Greeting is the entity that the example writes.
type Greeting struct {
	Text string
}

const patience = 3 * time.Second

func main() {
	nodes := flag.String("nodes", "127.0.0.1:8081,127.0.0.1:8082,127.0.0.1:8083", "the nodes' addresses; the write goes through the first")
	flag.Parse()
	log.SetFlags(0)
	if err := run(context.Background(), strings.Split(*nodes, ",")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, addrs []string) error {
	clients := make([]*datastore.Client, len(addrs))
	for i, addr := range addrs {
		if addr == "" {
			return errors.New("-nodes has an empty address")
		}
		// This variable is all that the official client needs in order to use Kindred.
		err := os.Setenv("DATASTORE_EMULATOR_HOST", addr)
		if err == nil {
			clients[i], err = datastore.NewClient(ctx, "example")
		}
		if err != nil {
			return err
		}
		defer clients[i].Close()
	}

	greeting := Greeting{Text: "hello at " + time.Now().Format("15:04:05.000")}
	writing, cancel := context.WithTimeout(ctx, 3*patience)
	defer cancel()
	began := time.Now()
	key, err := clients[0].Put(writing, datastore.IncompleteKey("Greeting", nil), &greeting)
	if err != nil {
		return fmt.Errorf("write through %s: %w", addrs[0], err)
	}
	written := time.Now()
	fmt.Printf("Wrote %q through %s in %d ms.\n\n", greeting.Text, addrs[0], written.Sub(began).Milliseconds())

	ctx, cancel = context.WithTimeout(ctx, patience)
	defer cancel()
	strong, global := make([]string, len(addrs)), make([]string, len(addrs))
	var reading sync.WaitGroup
	for i, client := range clients {
		reading.Go(func() { strong[i] = lookUp(ctx, client, key, written) })
		reading.Go(func() { global[i] = watch(ctx, client, greeting.Text, written) })
	}
	reading.Wait()

	const row = "%-16s  %-26s  %s\n"
	fmt.Printf(row, "node", "strong read", "global query")
	for i, addr := range addrs {
		fmt.Printf(row, addr, strong[i], global[i])
	}
	return nil
}

// lookUp reads by key. That never misses an acknowledged write, but needs a majority.
func lookUp(ctx context.Context, client *datastore.Client, key *datastore.Key, since time.Time) string {
	switch err := client.Get(ctx, key, &Greeting{}); {
	case errors.Is(err, datastore.ErrNoSuchEntity):
		return "missed"
	case err != nil:
		return "failed: " + status.Code(err).String()
	}
	return fmt.Sprintf("found in %d ms", time.Since(since).Milliseconds())
}

// watch repeats a query with no ancestor, which reads the node's own replica as it is.
func watch(ctx context.Context, client *datastore.Client, text string, since time.Time) string {
	query := datastore.NewQuery("Greeting").FilterField("Text", "=", text).KeysOnly()
	for misses := 0; ; misses++ {
		switch keys, err := client.GetAll(ctx, query, nil); {
		case err != nil && misses > 0:
			return fmt.Sprintf("stale: missed %d times in %d ms", misses, time.Since(since).Milliseconds())
		case err != nil:
			return "failed: " + status.Code(err).String()
		case len(keys) > 0 && misses == 0:
			return "found at once"
		case len(keys) > 0:
			return fmt.Sprintf("missed %d times, found after %d ms", misses, time.Since(since).Milliseconds())
		}
		time.Sleep(20 * time.Millisecond)
	}
}
