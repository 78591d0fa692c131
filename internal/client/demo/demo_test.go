package demo

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestDemoShowsWhatItSays(t *testing.T) {
	plan := Usual()
	plan.ApartFor, plan.TogetherFor = time.Second, 500*time.Millisecond
	plan.Settings.CommitRate, plan.Settings.CommitBurst = 10, 2
	var out strings.Builder
	began := time.Now()
	r, err := Run(t.Context(), &out, plan)
	t.Log(out.String())
	if err != nil {
		t.Fatal(err)
	}
	if r.Apart.Missed == 0 || r.Apart.Refused != 0 {
		t.Errorf("with a root for each greeting: %+v", r.Apart)
	}
	allowed := plan.Settings.CommitBurst + int(time.Since(began).Seconds()*plan.Settings.CommitRate)
	if r.Together.Missed != 0 || r.Together.Written == 0 || r.Together.Written > allowed {
		t.Errorf("under one parent, with %d commits allowed: %+v", allowed, r.Together)
	}
	if want := fmt.Sprintf("missed %d of the %d", r.Apart.Missed, r.Apart.Written); !strings.Contains(out.String(), want) {
		t.Errorf("the output lacks %q", want)
	}
}
