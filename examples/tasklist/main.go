// Command tasklist keeps tasks as roots or under a TaskList parent, and shows the
// eventual read policy and a transaction that is safe to retry.
//
//	export DATASTORE_EMULATOR_HOST=127.0.0.1:8081
//	go run ./examples/tasklist add milk "Buy milk"
//	go run ./examples/tasklist done milk
//	go run ./examples/tasklist -eventual
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"cloud.google.com/go/datastore"

	"github.com/kindred-db/kindred/examples/internal/harness"
)

func main() {
	var l list
	flag.StringVar(&l.name, "list", "default", "the list's `name`")
	flag.BoolVar(&l.roots, "roots", false, "make each task a root, and not a child of the list")
	flag.BoolVar(&l.eventual, "eventual", false, "read with the eventual policy")
	measure := flag.Duration("measure", 0, "measure each design for this `time`")
	flag.Parse()
	harness.Main(func(ctx context.Context, client *datastore.Client) error {
		l.client = client
		if *measure > 0 {
			return harness.Measure(ctx, os.Stdout, *measure, trials(client)...)
		}
		return run(ctx, l, flag.Args(), os.Stdout)
	})
}

// run makes the change that args ask for, if any, and prints the list as it is read straight after.
func run(ctx context.Context, l list, args []string, out io.Writer) error {
	switch {
	case len(args) == 3 && args[0] == "add":
		if err := l.add(ctx, args[1], args[2]); err != nil {
			return err
		}
	case len(args) == 2 && args[0] == "done":
		finished, err := l.finish(ctx, args[1])
		if err != nil {
			return fmt.Errorf("finish %q: %w", args[1], err)
		}
		fmt.Fprintln(out, "Finished so far:", finished)
	case len(args) > 0:
		return errors.New("usage: tasklist [flags] [add ID DESCRIPTION | done ID]")
	}
	tasks, err := l.tasks(ctx)
	for _, task := range tasks {
		box := "[ ]"
		if task.Done {
			box = "[x]"
		}
		fmt.Fprintf(out, "%s %q %q\n", box, task.Key.Name, task.Description)
	}
	return err
}

func trials(client *datastore.Client) []harness.Trial {
	trial := func(name string, l list) harness.Trial {
		l.client, l.name = client, rand.Text()
		return harness.Trial{Name: "Task list, " + name, Write: func(ctx context.Context) (harness.Read, error) {
			id, began := rand.Text(), time.Now()
			err := l.add(ctx, id, "Buy milk")
			return func(ctx context.Context) (bool, error) {
				tasks, err := l.tasks(ctx)
				pushedOff := len(tasks) == pageSize && tasks[pageSize-1].Created.After(began)
				return pushedOff || slices.ContainsFunc(tasks, func(t Task) bool { return t.Key.Name == id }), err
			}, err
		}}
	}
	return []harness.Trial{trial("roots", list{roots: true}), trial("parent", list{}), trial("parent, eventual read", list{eventual: true})}
}
