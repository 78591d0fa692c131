package lograte

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestEveryEventIsWrittenOrCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		bare := func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey || a.Key == slog.LevelKey {
				return slog.Attr{}
			}
			return a
		}
		l := New(slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{ReplaceAttr: bare})), slog.LevelInfo, "m", 3)
		log := func(key string, entities int) {
			l.Log(Event{Key: key, Entities: entities, Attrs: func() []slog.Attr { return []slog.Attr{slog.String("key", key)} }})
		}
		for _, key := range []string{"a", "", "a", "", "", "b", "a"} {
			log(key, len(key))
		}
		time.Sleep(Period)
		synctest.Wait()
		log("b", 0)
		l.Flush()
		const want = `msg=m key=a entities=1
msg=m key=""
msg=m key=""
msg=m key=a entities=2 repeats=2
msg=m dropped=2
msg=m key=b
`
		if out.String() != want {
			t.Errorf("got\n%swant\n%s", &out, want)
		}
	})
}
