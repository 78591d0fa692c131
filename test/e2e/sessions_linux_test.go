package e2e

import (
	"flag"
	"io/fs"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/datastore"
)

var sessionsFor = flag.Duration("sessions-for", 30*time.Minute, "how long TestSessionsLevelOff writes, at a million in half an hour")

// TestSessionsLevelOff prints what a node holds while sessions that live for a minute come and go.
// It fails if a node passes 1 GiB, or keeps a record once all have gone:
//
//	go test ./test/e2e -run TestSessionsLevelOff -v -timeout 0 -scale
func TestSessionsLevelOff(t *testing.T) {
	const perSecond, life = 556, time.Minute
	type indexed struct{ Ends time.Time }
	l := startLoadedFrom(t, binaryWithFaults, "--history", "1m")
	_, err := l.Node(0).Run(t.Context(), "ttl", "set", "X", "Ends")
	check(t, err)
	oldest := func() time.Duration {
		asked := time.Now()
		_, err := l.clients[0].GetAll(t.Context(), datastore.NewQuery("X").Order("Ends").Limit(1).KeysOnly(), nil)
		check(t, err)
		return time.Since(asked).Round(100 * time.Microsecond)
	}
	written, began, second := 0, time.Now(), time.Tick(time.Second)
	records := func() int { return written - metricOf(t, l.Node(0).Addr, "kindred_groups_reclaimed_total") }
	report := func() {
		t.Logf("%2.0f min: %7d written, %6d living, %6d records; %4d MiB on disk, %3d MiB in memory; the oldest took %v", time.Since(began).Minutes(),
			written, written-l.expired(), records(), l.diskOf(0)>>20, memoryOf(t, l.Node(0), "VmRSS:"), oldest())
	}
	for seconds := 1; time.Since(began) < *sessionsFor; seconds++ {
		<-second
		client := l.clients[seconds%len(l.clients)]
		_, err := client.PutMulti(t.Context(), l.newKeys(perSecond, nil), slices.Repeat([]indexed{{time.Now().Add(life)}}, perSecond))
		check(t, err)
		written += perSecond
		if seconds%120 == 0 {
			report()
		}
	}
	for stopped := time.Now(); records() > 0; <-second {
		if time.Since(stopped) > 15*time.Minute {
			t.Fatalf("%d records outlive their sessions", records())
		}
	}
	report()
	l.peak()
}

func (l *loaded) diskOf(node int) (bytes int64) {
	// A file that the store removes meanwhile takes no room.
	_ = filepath.WalkDir(l.Node(node).DataDir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				bytes += info.Size()
			}
		}
		return nil
	})
	return bytes
}
