package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/kindred-db/kindred/internal/devcluster"
	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
)

// newSessions has one session that has ended, and one that has not.
func newSessions(t *testing.T) *typist {
	p := newTypist(t)
	t.Setenv("DATASTORE_PROJECT_ID", "shop")
	p.does(`kindred put "Session, 'ended'" "expires:=DATETIME('2020-01-01T00:00:00Z')"`, `kindred put "Session, 'open'" "expires:=DATETIME('2200-01-01T00:00:00Z')"`)
	return p
}

func TestTTLIsSetListedAndRemoved(t *testing.T) {
	p := newSessions(t)
	p.prints("kindred ttl set Session expires --dry-run", "1 entity is due already under this policy. Nothing was changed.")
	p.prints("kindred ttl set Session expires --dry-run --offset 500000h --json", `"Due":0`)
	p.prints("kindred ttl list --json", "[]")
	p.prints("kindred ttl set Session expires --offset 20000d", "expire 20000d after the time in expires. 0 entities are due already.")

	t.Setenv("KINDRED_OFFSET", "500000h") // Meant for some other command.
	p.prints("kindred ttl set Session expires", "expire at the time in expires. 1 entity is due already.")
	p.prints("kindred ttl list --json", `"Kind":"Session","Property":"expires","OffsetSeconds":0`)
	ct.Eventually(t, func() error {
		if left := p.prints("kindred export -", "open"); strings.Contains(left, "ended") {
			return fmt.Errorf("there is still %s", left)
		}
		return nil
	})
	p.prints("kindred ttl remove Session", "no longer expire")
	p.prints("kindred ttl --json", "[]")
}

func TestAPolicyThatMakesNoSenseChangesNothing(t *testing.T) {
	p := newSessions(t)
	for line, want := range map[string]string{
		"set Session":                           "2 arg",
		`set "" expires`:                        "kind",
		`set Session ""`:                        "property name",
		"set __kind__ expires":                  "__kind__",
		"set Session __key__":                   "__key__",
		"set Session expires --offset -1s":      `"-1s" for "--offset"`,
		"set Session expires --offset 1500ms":   "whole seconds",
		"set Session expires --offset soon":     "soon",
		`set Session expires --offset ""`:       "--offset",
		"set Session expires --offset 1000000h": "2147483647",
		"set Session expires --project shop":    "--project",
	} {
		p.fails("kindred ttl "+line, want)
	}
	p.prints("kindred ttl list --json", "[]")
	p.prints("kindred export -", "ended")
}

func TestABackupKeepsTTLPolicies(t *testing.T) {
	p := newSessions(t)
	p.does("kindred ttl set Session expires --offset 500000h", "kindred backup whole")
	t.Setenv("KINDRED_ADDR", ct.Start(t, devcluster.Config{}).Addr(0))
	p.prints("kindred restore whole", "Restored 2 entities")
	p.prints("kindred ttl list --json", `"Kind":"Session","Property":"expires","OffsetSeconds":1800000000`)
}

func TestDeletingAsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/deleting.md")
	ct.Check(t, err)
	p := newJobs(t)
	// Removing and cancelling take seconds, and have tests of their own.
	lines := regexp.MustCompile(`(?m)^kindred (ttl set|ttl list|delete |deletions$).*`).FindAllString(string(page), -1)
	if len(lines) == 0 {
		t.Fatal("the page has no commands")
	}
	p.does(lines...)
	p.wantJobs("default Job 2", "default Note 1")
}
