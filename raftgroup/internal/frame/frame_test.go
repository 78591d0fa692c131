package frame

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/codectest"
)

func FuzzAddress(f *testing.F) {
	codectest.Wire[Address]().Fuzz(f, map[string]Address{"026162 ac02": {"ab", 300}})
}

type route struct {
	to   peer.NodeID
	lane peer.Lane
}

// send returns the frames that leave, without their headers.
func send(all *Outboxes, now time.Duration) (frames map[route][]string, dueAt time.Duration) {
	frames = map[route][]string{}
	dueAt = all.Send(now, func(to peer.NodeID, lane peer.Lane, data []byte) {
		frames[route{to, lane}] = append(frames[route{to, lane}], string(data[len(peer.NewFrame(0)):]))
	})
	return frames, dueAt
}

func write(o *Outbox, text string) { o.Bytes = append(o.Bytes, text...) }

func TestARoundSendsOneFrameToEachPeerAndLane(t *testing.T) {
	var all Outboxes
	write(all.Begin(1, Raft), "a")
	write(all.Begin(2, Notice), "b")
	write(all.Begin(1, Submission), "c")
	write(all.Begin(1, Answer), "d")
	write(all.Begin(1, Probe), "e")
	write(all.Begin(1, ProbeReply), "f")
	want := map[route][]string{{1, peer.Replication}: {"\x01a\x05e\x06f"}, {2, peer.Replication}: {"\x02b"}, {1, peer.Calls}: {"\x03c\x04d"}}
	if got, _ := send(&all, 0); !reflect.DeepEqual(got, want) {
		t.Errorf("sent %#v, want %#v", got, want)
	}
	if got, dueAt := send(&all, 0); len(got) > 0 || dueAt != sched.Forever {
		t.Errorf("then sent %#v, with more due at %v", got, dueAt)
	}
}

func TestALazyMessageWaitsBrieflyForARide(t *testing.T) {
	var all Outboxes
	write(all.BeginLazily(1, Notice), "rides")
	write(all.BeginLazily(2, Notice), "walks")
	if got, dueAt := send(&all, 0); len(got) > 0 || dueAt != lazyDelay {
		t.Fatalf("sent %#v, with more due at %v", got, dueAt)
	}
	all.Begin(1, Raft)
	if got, _ := send(&all, lazyDelay/2); !reflect.DeepEqual(got, map[route][]string{{1, peer.Replication}: {"\x02rides\x01"}}) {
		t.Errorf("with an urgent message, sent %#v", got)
	}
	if got, _ := send(&all, lazyDelay); !reflect.DeepEqual(got, map[route][]string{{2, peer.Replication}: {"\x02walks"}}) {
		t.Errorf("once due, sent %#v", got)
	}
}

func TestFullFramesKeepMessagesWholeAndInOrder(t *testing.T) {
	var all, afterSync Outboxes
	large := strings.Repeat("x", fullFrame)
	write(all.Begin(1, Raft), "first")
	write(afterSync.Begin(1, Raft), large)
	write(afterSync.Begin(1, Raft), "last")
	all.Take(afterSync)
	got, _ := send(&all, 0)
	if frames := got[route{1, peer.Replication}]; !slices.Equal(frames, []string{"\x01first", "\x01" + large, "\x01last"}) {
		t.Errorf("sent %.10q", frames)
	}
}
