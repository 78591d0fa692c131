// Command tally counts a project's entities by kind, from the change feed alone. The count stays exact however
// often the program or a node is killed, because it is stored in one step with the feed's position.
//
//	go run ./examples/tally -nodes 127.0.0.1:8081,127.0.0.1:8082,127.0.0.1:8083
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"strings"
	"time"
)

func main() {
	nodes := flag.String("nodes", "127.0.0.1:8081", "the nodes' client `addresses`, separated by commas")
	project := flag.String("project", "demo", "the `project` to count")
	path := flag.String("state", "tally.json", "the `file` that keeps the counts and the position")
	flag.Parse()
	log.SetFlags(0)
	t, err := load(*path)
	if err != nil {
		log.Fatal(err)
	}
	for {
		for node := range strings.SplitSeq(*nodes, ",") {
			err := t.follow("http://" + node + "/kindred/v1/projects/" + url.PathEscape(*project) + "/changes")
			if errors.Is(err, errLost) {
				t.Position, t.Counts = "", map[string]int{}
			}
			log.Printf("%s: %v", node, err)
			time.Sleep(200 * time.Millisecond)
		}
	}
}

// line is what this program needs of a line of the feed.
type line struct {
	Position string
	More     bool
	Changes  []struct {
		Key      struct{ Path []struct{ Kind string } }
		Old, New *struct{}
	}
	Error *struct {
		Message string
		Details []struct{ Reason string }
	}
}

var errLost = errors.New("the position is lost, so the count starts again")

// follow reads one node's feed, until that fails.
func (t *tally) follow(feed string) error {
	// A node sends a line at least each second, so one that is silent for long is dead.
	const patience = 5 * time.Second
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	silence := time.AfterFunc(patience, cancel)
	defer silence.Stop()

	start := "?since=" + t.Position
	if t.Position == "" {
		start = "?initial=true"
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, feed+start, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()

	// A refusal has the same form as the last line of a feed that fails.
	for lines := json.NewDecoder(resp.Body); ; silence.Reset(patience) {
		var l line
		switch err := lines.Decode(&l); {
		case err != nil:
			return err
		case l.Error != nil && len(l.Error.Details) > 0 && l.Error.Details[0].Reason == "POSITION_LOST":
			return errLost
		case l.Error != nil:
			return errors.New(l.Error.Message)
		}
		t.apply(l)
		if err := t.save(); err != nil {
			return err
		}
		// Part of the way through a commit, the counts are of no instant.
		if counts := fmt.Sprint(t.Counts); !l.More && counts != t.printed {
			t.printed = counts
			fmt.Println(counts)
		}
	}
}
