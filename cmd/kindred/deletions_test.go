package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/datastore"

	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
	"github.com/kindred-db/kindred/placement"
)

var allJobs = []string{"acme Job 1", "acme Job 2", "acme Note 1", "default Job 1", "default Job 2", "default Note 1"}

// newJobs has the same three entities in two namespaces, and no terminal.
func newJobs(t *testing.T) *typist {
	p := newTypist(t)
	t.Setenv("DATASTORE_PROJECT_ID", "shop")
	for _, put := range []string{"kindred put ", "kindred put --namespace acme "} {
		p.does(put+`"Job, 1" done:=true`, put+`"Job, 2" done:=false`, put+`"Note, 1"`)
	}
	null, err := os.Open(os.DevNull)
	ct.Check(t, err)
	stdin := os.Stdin
	os.Stdin = null
	t.Cleanup(func() {
		os.Stdin = stdin
		ct.Check(t, null.Close())
	})
	return p
}

func (p *typist) wantJobs(want ...string) {
	p.t.Helper()
	var got []string
	for line := range strings.Lines(p.prints("kindred export -", "")) {
		var e struct {
			Key struct {
				PartitionID struct{ NamespaceID string }
				Path        []struct{ Kind, ID string }
			}
		}
		ct.Check(p.t, json.Unmarshal([]byte(line), &e))
		got = append(got, fmt.Sprint(cmp.Or(e.Key.PartitionID.NamespaceID, "default"), " ", e.Key.Path[0].Kind, " ", e.Key.Path[0].ID))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		p.t.Errorf("there are %q, want %q", got, want)
	}
}

func TestBulkDeleteTakesOnlyWhatItNames(t *testing.T) {
	for flags, left := range map[string][]string{
		"--kind Job":                  {"acme Job 1", "acme Job 2", "acme Note 1", "default Note 1"},
		"--kind Job --namespace acme": allJobs[2:],
		"--namespace acme":            allJobs[3:],
		`--namespace acme --query "SELECT __key__ FROM Job WHERE done = true"`: allJobs[1:],
	} {
		t.Run(flags, func(t *testing.T) {
			p, count := newJobs(t), countEntities(int64(len(allJobs)-len(left)))
			p.prints("kindred delete --dry-run --yes "+flags, "Found "+count+" to delete. Nothing was changed.")
			p.fails("kindred delete "+flags, "This deletes "+count)
			p.wantJobs(allJobs...)
			p.prints("kindred delete --yes "+flags, "Deleted "+count)
			p.wantJobs(left...)
			p.prints("kindred delete "+flags, "Found 0 entities")
			p.prints("kindred deletions", "DONE")
		})
	}
}

func TestAMistakeNeverWidensADeletion(t *testing.T) {
	p := newJobs(t)
	for flags, want := range map[string]string{
		"":                             "give a key",
		` --namespace ""`:              "--namespace is empty",
		` --namespace acme --kind ""`:  "--kind is empty",
		` --namespace acme --query ""`: "--query is empty",
		// Each of these would fall back on some other place.
		` --kind Job --namespace ""`: "--namespace is empty",
		` --kind Job --database ""`:  "--database is empty",
		` --kind Job --project ""`:   "--project is empty",
		// If this worked, a script that lost its key would empty the namespace.
		` --namespace acme "Job, 1"`:                 "--yes is for a bulk deletion",
		` --namespace acme --if-version 1`:           "needs a key",
		` --namespace acme --query " "`:              "SELECT",
		` --kind Note --query "SELECT * FROM Job"`:   "not both",
		` --query "SELECT * FROM Job LIMIT 1"`:       "LIMIT",
		` --query "SELECT * FROM Job LIMIT 0"`:       "LIMIT",
		` --query "SELECT * FROM Job OFFSET 1"`:      "OFFSET",
		` --query "SELECT done FROM Job"`:            "whole entities",
		` --query "SELECT COUNT(*) FROM Job"`:        "whole entities",
		` --query "SELECT * FROM Job WHERE done = "`: "",
		` --kind __kind__`:                           "__kind__",
	} {
		p.fails("kindred delete --yes"+flags, want)
	}
	for name, value := range map[string]string{"NAMESPACE": "acme", "KIND": "Job", "QUERY": "SELECT *", "YES": "true"} {
		t.Setenv("KINDRED_"+name, value)
	}
	p.fails("kindred delete --yes", "give a key")
	p.fails("kindred delete --kind Note", `1 entity in the namespace "acme" of the project "shop". Give --yes`)
	for _, name := range []string{"NAMESPACE", "KIND", "QUERY"} {
		t.Setenv("KINDRED_"+name, "")
	}
	p.wantJobs(allJobs...)
	p.prints("kindred deletions --json", "[]")
}

func TestADeletionIsListedAndCancelled(t *testing.T) {
	p := newJobs(t)
	p.does("kindred config --mode firestore")
	// A transaction's lock keeps the deletion from ending.
	t.Setenv("DATASTORE_PROJECT_ID", ct.Project)
	p.does(`kindred put "Note, 1"`)
	tx, err := p.Client(0).NewTransaction(t.Context())
	ct.Check(t, err)
	ct.Check(t, tx.Get(datastore.IDKey("Note", 1, nil), new(datastore.PropertyList)))
	id := regexp.MustCompile(`Deletion (\d+) of 1 entity has begun`).FindStringSubmatch(p.prints("kindred delete --kind Note --yes --no-wait", "has begun"))[1]
	p.prints("kindred deletions", string(placement.DeletionRunning))
	p.fails("kindred deletions cancel 9999", "no such bulk deletion")
	p.fails("kindred deletions cancel ../ttl", "not a deletion's ID")
	p.prints("kindred deletions cancel "+id, "cancelled, after deleting 0 of 1 entity")
	ct.Check(t, tx.Rollback())
	p.prints("kindred deletions", string(placement.DeletionCancelled))
	p.prints(`kindred get "Note, 1"`, "Note")
}

// Each page's cursor names an entity that has just been deleted.
func TestBulkDeleteMissesNothingBetweenPages(t *testing.T) {
	const entities = 600
	p := newTypist(t)
	t.Setenv("DATASTORE_PROJECT_ID", ct.Project)
	type tagged struct{ Tags []int }
	for namespace, query := range map[string]string{
		"every-kind": "SELECT *", "range": "SELECT * FROM Job WHERE Tags > 0", "unequal": "SELECT * FROM Job WHERE Tags != 3",
		"either": "SELECT * FROM Job WHERE Tags IN ARRAY(1, 2) OR Tags >= 10",
	} {
		keys, values := make([]*datastore.Key, entities), make([]tagged, entities)
		for i := range keys {
			keys[i], values[i] = &datastore.Key{Kind: "Job", ID: int64(i + 1), Namespace: namespace}, tagged{[]int{i % 5, 1000 - i}}
		}
		_, err := p.Client(0).PutMulti(t.Context(), keys, values)
		ct.Check(t, err)
		p.prints(fmt.Sprintf("kindred delete --yes --namespace %s --query %q", namespace, query), fmt.Sprint("Deleted ", entities))
		p.prints("kindred delete --dry-run --namespace "+namespace, "Found 0")
	}
}
