// Command guestbook is one small web application in three designs, which trade
// write speed against what a visitor sees right after signing.
//
//	kindred dev --link-delay 200ms --index-file examples/index.yaml
//	DATASTORE_EMULATOR_HOST=127.0.0.1:8081 go run ./examples/guestbook
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"slices"
	"time"

	"cloud.google.com/go/datastore"

	"github.com/kindred-db/kindred/examples/internal/harness"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the `address` to serve the guestbook at")
	measure := flag.Duration("measure", 0, "do not serve, but measure each design for this `time`")
	flag.Parse()
	harness.Main(func(ctx context.Context, client *datastore.Client) error {
		if *measure > 0 {
			return harness.Measure(ctx, os.Stdout, *measure, trials(client)...)
		}
		server := &http.Server{Addr: *listen, Handler: newHandler(client, patience), ReadHeaderTimeout: 10 * time.Second}
		context.AfterFunc(ctx, func() { _ = server.Close() })
		log.Printf("Open http://%s", *listen)
		if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
}

func trials(client *datastore.Client) (all []harness.Trial) {
	for _, d := range designs {
		book := rand.Text()
		all = append(all, harness.Trial{Name: "Guestbook, " + d.Name, Write: func(ctx context.Context) (harness.Read, error) {
			g, err := d.sign(ctx, client, book, rand.Text(), "Hello")
			return func(ctx context.Context) (bool, error) {
				page, err := d.newest(ctx, client, book, []Greeting{g})
				// A greeting that newer ones have pushed off the page is not missing from it.
				return slices.ContainsFunc(page, g.same) || (len(page) == pageSize && !page[pageSize-1].Date.Before(g.Date)), err
			}, err
		}})
	}
	return all
}
