package main

import (
	"bytes"
	"encoding/csv"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/kindred-db/kindred/internal/bulk/exportfile"
	"github.com/kindred-db/kindred/internal/devcluster"
	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

// typist runs command lines against a new cluster, in a directory of their own.
type typist struct {
	*ct.Cluster
	t     *testing.T
	stdin string
}

func newTypist(t *testing.T) *typist {
	c := ct.Start(t, devcluster.Config{})
	t.Setenv("KINDRED_ADDR", c.Addr(0))
	t.Setenv("DATASTORE_PROJECT_ID", "")
	t.Chdir(t.TempDir())
	return &typist{Cluster: c, t: t}
}

// try splits a line at the spaces outside double quotes, runs it, and returns its standard output.
func (p *typist) try(line string) (string, error) {
	words := csv.NewReader(strings.NewReader(line))
	words.Comma = ' '
	args, err := words.Read()
	ct.Check(p.t, err)
	var out bytes.Buffer
	root, _ := newRoot()
	root.SetArgs(args[1:])
	root.SetIn(strings.NewReader(p.stdin))
	root.SetOut(&out)
	root.SetErr(new(bytes.Buffer))
	err = root.ExecuteContext(p.t.Context())
	return out.String(), err
}

func (p *typist) prints(line, want string) string {
	p.t.Helper()
	out, err := p.try(line)
	if err != nil || !strings.Contains(out, want) {
		p.t.Fatalf("%s gave %v and printed\n%s\nwant %q", line, err, out, want)
	}
	return out
}

func (p *typist) fails(line, want string) {
	p.t.Helper()
	if _, err := p.try(line); err == nil || !strings.Contains(err.Error(), want) {
		p.t.Errorf("%s gave %v, want an error with %q", line, err, want)
	}
}

const invoiceIndex = "- kind: Invoice\n  properties:\n  - name: customer\n  - name: placed\n    direction: desc\n"

func TestMigratingAsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/migrating.md")
	ct.Check(t, err)
	p := newTypist(t)
	ct.Check(t, os.WriteFile("index.yaml", []byte("indexes:\n"+invoiceIndex), 0o600))
	w, err := exportfile.Create("export", exportfile.Filter{})
	ct.Check(t, err)
	for id, kind := range []string{"Customer", "Customer", "Invoice", "Invoice", "Invoice"} {
		ct.Check(t, w.Write(qt.Entity(qt.Key("on-google", kind, id+1), qt.Props{"customer": "c", "placed": id})))
	}
	_, err = w.Finish()
	ct.Check(t, errors.Join(err, w.Close()))

	shown := regexp.MustCompile("(?s)```\n(KIND.*?)```").FindSubmatch(page)[1]
	want := []string{"firestore", "READY  Invoice(customer, placed desc)", string(shown), "3", "Customer", "Saved 5 entities", "Exported 5 entities"}
	lines := regexp.MustCompile(`(?m)^kindred .*`).FindAllString(string(page), -1)
	if len(lines) != len(want) {
		t.Fatalf("the page has %d commands, and this test knows what %d should print", len(lines), len(want))
	}
	for i, line := range lines {
		p.prints(line, want[i])
	}
}

func TestImportAndExportCommands(t *testing.T) {
	p := newTypist(t)
	const a, b = `{"key":{"path":[{"kind":"A","name":"x"}]}}`, `{"key":{"partitionId":{"namespaceId":"n"},"path":[{"kind":"B","id":"1"}]}}`
	p.stdin = "\ufeff" + a + "\r\n\r\n" + b
	p.fails("kindred import -", "give --project")
	p.prints("kindred import --project p --kind B --json -", `{"Kinds":{"B":1},"Skipped":{},"Mode":"classic","Indexes":0}`)
	p.prints("kindred import --project p -", "Imported 2 entities")
	if got, want := p.prints(`kindred export --project p --namespace "" -`, ""), `{"key":{"partitionId":{"projectId":"p"},"path":[{"kind":"A","name":"x"}]}}`+"\n"; got != want {
		t.Errorf("standard output got %q, want only %q", got, want)
	}
	for _, path := range []string{"all.jsonl", "folder"} {
		p.prints("kindred export --project p "+path, "Exported 2 entities")
		p.fails("kindred export --project p "+path, path)
		p.prints("kindred import --project q --database "+path+" "+path, "Imported 2 entities")
		p.prints("kindred export --project q --database "+path+" -", `"databaseId":"`+path+`"`)
	}
	p.fails("kindred export out", "--project")
	p.fails("kindred export --project p --format managed -", "--format jsonl")
	p.fails("kindred export --project p --database (default) refused.jsonl", "(default)")
	p.fails("kindred export --project p --database (default) refused", "(default)")
	if left, err := os.ReadDir("."); err != nil || len(left) != 2 {
		t.Errorf("failed exports left files behind: %v, %v", left, err)
	}
	p.stdin = a + "\n{"
	p.fails("kindred import --project p -", "standard input:2")
}

func TestBackupCommands(t *testing.T) {
	p := newTypist(t)
	p.Put(qt.Entity(qt.Key(ct.Project, "A", 1), nil))
	p.prints("kindred backup whole", "Saved 1 entity")
	p.fails("kindred backup whole", "already exists")
	if info, err := os.Stat("whole"); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the backup is %v, %v; want it private", info, err)
	}
	p.stdin = p.prints("kindred backup -", "")
	p.prints("kindred backup verify -", "whole: 1 entity")
	p.fails("kindred restore whole", "already holds data")

	ct.Check(t, os.WriteFile("cut", []byte(p.stdin[:len(p.stdin)-1]), 0o600))
	empty := ct.Start(t, devcluster.Config{Nodes: 1})
	p.fails("kindred restore cut --addr "+empty.Addr(0), "cut: offset")
	p.prints("kindred restore whole --addr "+empty.Addr(0), "Tokens are not part of a backup")
}

func TestIndexesCommands(t *testing.T) {
	p := newTypist(t)
	_, err := p.API(1).RunQuery(t.Context(), ct.Query(qt.Select("Invoice", qt.Where("customer", "=", "c"), "-placed")))
	ct.Check(t, err)
	ct.Check(t, os.WriteFile("index.yaml", []byte(p.prints("kindred indexes suggest", invoiceIndex)), 0o600))
	for range 2 {
		p.prints("kindred indexes create index.yaml", "1   READY")
	}
	p.prints("kindred indexes suggest", invoiceIndex)
	p.prints("kindred indexes suggest --missing --json", "[]")
	p.prints("kindred indexes delete 1", "Deleted index 1")
	p.fails("kindred indexes delete 1", "no index 1")
	p.prints("kindred indexes list --json", "[]")
}

func TestANameThatMatchesNothingFails(t *testing.T) {
	p := newTypist(t)
	const lines = `{"key":{"path":[{"kind":"Order","name":"x"}]}}` + "\n" + `{"key":{"partitionId":{"namespaceId":"eu"},"path":[{"kind":"Item","id":"1"}]}}`
	p.stdin = lines
	p.prints("kindred import --project shop -", "Imported 2 entities")
	p.prints("kindred status --wait 30s", "Healthy")

	for flags, want := range map[string]string{
		"--project shpo":                             `project "shpo" has no entities; you can see the projects "shop"`,
		"--project shop --database x":                `database "x" of project "shop" has no entities; you can see the databases ""`,
		"--project shop --kind Order --kind Itme":    `nothing matches the kind "Itme"; you can see the kinds "Item", "Order" and the namespaces "", "eu"`,
		"--project shop --namespace us":              `nothing matches the namespace "us"`,
		"--project shop --namespace eu --kind Order": `nothing matches the kind "Order" or the namespace "eu"`,
	} {
		for _, path := range []string{"-", "out.jsonl", "out"} {
			p.fails("kindred export "+flags+" "+path, want)
		}
	}
	if left, err := os.ReadDir("."); err != nil || len(left) != 0 {
		t.Errorf("failed exports left files behind: %v, %v", left, err)
	}
	p.prints("kindred export --project shpo --allow-empty empty", "Exported 0 entities")
	p.fails("kindred import --project copy empty", "--allow-empty")
	p.prints("kindred import --project copy --allow-empty empty", "Imported 0 entities")

	p.prints("kindred export --project shop --kind Order --kind Item by-kind", "Exported 2 entities")
	p.prints("kindred export --project shop all.jsonl", "Exported 2 entities")
	for _, path := range []string{"by-kind", "all.jsonl"} {
		p.fails("kindred import --project copy --kind Order --kind Itme "+path, `nothing matches the kind "Itme"; the input has the kinds "Item", "Order"`)
	}
	p.fails("kindred export --project copy -", "has no entities")
	p.fails("kindred import --project copy --kind Order --kind Itme -", "1 entity was imported")
	p.prints("kindred import --project copy --kind Order --kind Itme --allow-empty by-kind", "Imported 1 entity")
}
