package main

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
)

// now returns a time that follows every write so far, and precedes all to come.
func (p *typist) now() string {
	return regexp.MustCompile(`"At":"(.*?)"`).FindStringSubmatch(p.prints("kindred backup --json "+p.t.TempDir(), ""))[1]
}

func (p *typist) does(lines ...string) {
	p.t.Helper()
	for _, line := range lines {
		p.prints(line, "")
	}
}

// newShop has two tenants, and returns the time before a mistake that deletes, changes and makes an invoice of one.
func newShop(t *testing.T) (p *typist, before string) {
	p = newTypist(t)
	t.Setenv("DATASTORE_PROJECT_ID", "shop")
	p.does(`kindred put --namespace acme "Invoice, 1" state=paid`, `kindred put --namespace acme "Invoice, 2" state=paid "after:=KEY(Invoice, 1)"`,
		`kindred put --namespace other "Invoice, 1" state=paid`)
	before = p.now()
	p.does(`kindred delete --namespace acme "Invoice, 1"`, `kindred put --namespace acme "Invoice, 2" state=void`, `kindred put --namespace acme "Invoice, 3"`,
		`kindred put --namespace other "Invoice, 1" state=sent`)
	return p, before
}

func TestDeletedDataAsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/deleted-data.md")
	ct.Check(t, err)
	p, before := newShop(t)
	p.does("kindred backup monday.backup --read-time " + before)
	shown := regexp.MustCompile("(?s)```\n(PROJECT.*?)```").FindSubmatch(page)[1]
	want := []string{
		"readable from", "7d", "Saved 3 entities", "paid", "paid",
		strings.ReplaceAll(string(shown), "2030-01-31T09:00:00Z", before), "Created 1 entity, changed 1 and deleted 1.",
		"Exported 2 entities", "Imported 2 entities", "Imported 2 entities", "paid", "Imported 2 entities",
	}
	lines := regexp.MustCompile(`(?m)^kindred .*`).FindAllString(strings.ReplaceAll(string(page), "2030-01-31T09:00:00Z", before), -1)
	if len(lines) != len(want) {
		t.Fatalf("the page has %d commands, and this test knows what %d should print", len(lines), len(want))
	}
	for i, line := range lines {
		p.prints(line, want[i])
		ct.Check(t, p.CatchUp(t.Context(), "")) // The page's queries are eventual.
	}
}

func TestRevertCanBeRepeatedAndReverted(t *testing.T) {
	p, before := newShop(t)
	then, now := p.prints("kindred export - --read-time "+before, "paid"), p.prints("kindred export -", "void")
	p.fails("kindred revert --to "+before, "--yes")
	p.prints("kindred revert --dry-run --keys --to "+before, "delete KEY(NAMESPACE('acme'), Invoice, 3)")
	p.prints("kindred revert --dry-run --json --to "+before, `"DryRun":true,"Create":1,"Change":2,"Delete":1`)
	p.prints("kindred export -", now)

	undo := regexp.MustCompile(`To undo .* (--to \S+)\.`).FindStringSubmatch(p.prints("kindred revert --yes --to "+before, "changed 2"))[1]
	if got := p.prints("kindred export -", ""); got != then {
		t.Errorf("the revert left\n%s\nwant\n%s", got, then)
	}
	p.prints("kindred revert --to "+before, "Nothing to do")
	p.prints("kindred revert --yes "+undo, "changed 2")
	if got := p.prints("kindred export -", ""); got != now {
		t.Errorf("undoing the revert left\n%s\nwant\n%s", got, now)
	}
	t.Setenv("DATASTORE_PROJECT_ID", "")
	p.prints("kindred revert --yes --to 10m --kind Invoice", "deleted 3")
	p.prints("kindred revert --yes --to 10m --kind Invoice", "Nothing to do")
}

func TestATimeOrFilterThatMakesNoSenseIsNamed(t *testing.T) {
	p, before := newShop(t)
	now, tomorrow := p.prints("kindred export -", "void"), time.Now().Add(day).UTC().Format(time.RFC3339)
	for _, command := range []string{`get "Invoice, 1" --read-time`, `query "SELECT * FROM Invoice" --read-time`, "export out --read-time", "backup out --read-time", "revert --yes --to"} {
		for given, want := range map[string]string{
			"yesterday": "yesterday", "2030-01-31": "2030-01-31", "0": "such as 10m", `""`: "such as 10m", "-5m": "-5m",
			"2h": "too old", "2001-01-01T00:00:00Z": "2001-01-01T00:00:00Z", tomorrow: tomorrow,
		} {
			p.fails("kindred "+command+" "+given, want)
		}
	}
	for flags, want := range map[string]string{
		"--kind Invoice --kind Invoce": `kind "Invoce"`, "--namespace acne": `namespace "acne"`, "--project shoq": `project "shoq"`, "--database d": `database "d"`,
		`--project ""`: "--project is empty", `--kind ""`: "kind", `--namespace "a b"`: "a b", "--database (default)": "(default)",
	} {
		p.fails("kindred revert --yes --to "+before+" "+flags, want)
	}
	p.fails("kindred revert --yes", "--to")
	p.fails(`kindred get "Invoice, 1" --eventual --read-time 1m`, "cannot be used together")
	p.fails("kindred backup . --keep 1 --read-time 1m", "--keep")
	p.prints("kindred export -", now)
	if left, err := os.ReadDir("."); err != nil || len(left) != 0 {
		t.Errorf("files were left behind: %v, %v", left, err)
	}

	ct.Check(t, p.Reset(t.Context(), "shop"))
	p.fails("kindred backup out --read-time "+before, "reset or restored")
	p.fails("kindred revert --yes --to "+before, "reset or restored")
}

func TestImportTakesPartOfABackup(t *testing.T) {
	p, before := newShop(t)
	p.does("kindred backup then --read-time "+before, `kindred put --project blog "Post, 1"`, `kindred put --database d "Log, 1"`, "kindred backup all")
	whole, err := os.ReadFile("all")
	ct.Check(t, err)
	ct.Check(t, os.WriteFile("torn", whole[:len(whole)-1], 0o600))
	p.does("kindred export lines.jsonl")
	for line, want := range map[string]string{
		"--project copy --from-project shop torn":            "truncated",
		"--project copy all":                                 `no project "copy"; --from-project can name one of "blog", "shop"`,
		"--database e all":                                   `no database "e"`,
		"--project copy --from-project shop --kind Post all": `the kind "Post"`,
		"--into-namespace x all":                             "one --namespace",
		"--namespace acme --into-namespace __x__ all":        "__x__",
		"--project copy --from-project shop lines.jsonl":     "is not one",
	} {
		p.fails("kindred import "+line, want)
	}
	p.fails("kindred export --project copy -", "no entities")

	p.prints("kindred import --namespace acme --into-namespace beside then", "Imported 2 entities")
	want := strings.ReplaceAll(p.prints("kindred export --namespace acme - --read-time "+before, `"keyValue"`), "acme", "beside")
	p.prints("kindred export --namespace beside -", want)
	p.prints(`kindred get --namespace acme "Invoice, 2"`, "void")

	p.stdin = string(whole)
	p.prints("kindred import --project copy --from-project shop --from-database d -", "Imported 1 entity")
	p.prints(`kindred get --project copy "Log, 1"`, "Log")
	t.Setenv("DATASTORE_PROJECT_ID", "")
	p.does(`kindred delete --project shop --database d "Log, 1"`)
	p.prints("kindred import all", "Imported 5 entities")
	p.prints(`kindred get --project shop --database d "Log, 1"`, "Log")
}
