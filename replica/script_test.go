package replica

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/google/go-cmp/cmp"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
)

var update = flag.Bool("update", false, "rewrite what the scripts in testdata expect")

// TestScripts runs each testdata/*.txt against one group. A script is commands, each followed by
// its output, which is indented. Times are in seconds, and entities go by number.
//
//	OP ID ARGUMENT...   apply an entry: commit, prepare, resolve, fence, tidy or reserve
//	rows                print the group's replicated state
//
//	stamp=T             the entry's stamp, by default a second after the last
//	expires=T           when the commit ID expires, by default 100
//	at=T, resolved-below=T, read-at=T, per-entity     as in Command
//	burst=N             a ceiling of a commit in ten seconds, with this burst
//	read=E@T            entity E was read at version T
//	key=E               a key to reserve
//	upsert=E, insert=E, update=E, delete=E, increment=E
//	allocate=E          an insert whose allocated ID came out as E
//	base=T, require=T   the last mutation's base version; with require, a mismatch fails the commit
//
// An entry's effect may depend only on replicated state. So the output must be the same if,
// before every command, the replica restarts, or is replaced by a copy.
func TestScripts(t *testing.T) {
	for _, path := range must(filepath.Glob("testdata/*.txt")) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			script := string(must(os.ReadFile(path)))
			if *update {
				script = newStore().runScript(script, func(*store) {})
				check(os.WriteFile(path, []byte(script), 0o600))
			}
			for name, between := range map[string]func(*store){
				"undisturbed": func(*store) {},
				"restarted":   (*store).restart,
				"copied": func(s *store) {
					fresh := newStore()
					fresh.install(s, scriptGroup, 1)
					*s = *fresh
				},
			} {
				if diff := cmp.Diff(script, newStore().runScript(script, between)); diff != "" {
					t.Errorf("%s (-want +got):\n%s", name, diff)
				}
			}
		})
	}
}

var (
	scriptGroup = rootOf("g")
	scriptOps   = map[string]Op{"commit": OpCommit, "prepare": OpPrepare, "resolve": OpResolve, "fence": OpFence, "tidy": OpTidy, "reserve": OpReserve}
	statusNames = map[Status]string{
		Committed: "committed", Aborted: "aborted", Failed: "failed", Collided: "collided", Prepared: "prepared", Blocked: "blocked", Forgotten: "forgotten",
	}
)

// runScript returns the script with the output that it gave.
func (s *store) runScript(script string, between func(*store)) string {
	var out strings.Builder
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, "\t") {
			continue
		}
		out.WriteString(line)
		words := strings.Fields(line)
		if len(words) == 0 || words[0] == "#" {
			continue
		}
		between(s)
		for _, printed := range s.runLine(words) {
			fmt.Fprintf(&out, "\t%s\n", printed)
		}
	}
	return out.String()
}

func (s *store) runLine(words []string) []string {
	if words[0] == "rows" {
		return s.describeRows()
	}
	c, stamp := parseCommand(words)
	if stamp == 0 {
		stamp = s.stamp + seconds(1)
	}
	applied := s.applyEntry(scriptGroup, stamp, c.Encode())
	text := describeResult(applied.Result)
	if c.Rate.Interval > 0 {
		state := must(DecodeState(applied.State))
		text += fmt.Sprintf("; charged %t, unpaid %v", applied.Charged, state.Unpaid(c.Rate, stamp))
	}
	return []string{text}
}

func number(text string) int { return must(strconv.Atoi(text)) }

func parseCommand(words []string) (c Command, stamp hlc.Timestamp) {
	c.Op = scriptOps[words[0]]
	c.ID = CommitID{Expires: seconds(100), Nonce: uint64(number(words[1]))}
	times := map[string]*hlc.Timestamp{"stamp": &stamp, "expires": &c.ID.Expires, "at": &c.At, "resolved-below": &c.ResolvedBelow, "read-at": &c.ReadAt}
	var sent []*pb.Mutation
	allocated := map[int]int64{}
	for _, word := range words[2:] {
		switch name, value, _ := strings.Cut(word, "="); name {
		case "stamp", "expires", "at", "resolved-below", "read-at":
			*times[name] = seconds(number(value))
		case "per-entity":
			c.PerEntity = true
		case "burst":
			c.Rate = Rate{Interval: 10 * time.Second, Burst: number(value)}
		case "read":
			id, version, _ := strings.Cut(value, "@")
			c.Reads = append(c.Reads, Read{entity.EncodeKey(keyIn("g", number(id))), int64(seconds(number(version)))})
		case "key":
			c.Keys = append(c.Keys, entity.EncodeKey(keyIn("g", number(value))))
		case "allocate":
			allocated[len(sent)] = int64(number(value))
			sent = append(sent, upsertOf(qt.Entity(qt.Key("p", "G", "g", "K", nil), qt.Props{"n": 0})))
		case "base", "require":
			last := sent[len(sent)-1]
			last.ConflictDetectionStrategy = &pb.Mutation_BaseVersion{BaseVersion: int64(seconds(number(value)))}
			if name == "require" {
				last.ConflictResolutionStrategy = pb.Mutation_FAIL
			}
		default:
			sent = append(sent, parseMutation(name, qt.Entity(keyIn("g", number(value)), qt.Props{"n": int(c.ID.Nonce)})))
		}
	}
	c.Mutations = must(entity.Partition{Project: "p"}.Mutations(sent, true))
	for i, id := range allocated {
		c.Mutations[i] = c.Mutations[i].WithID(id)
	}
	return c, stamp
}

// parseMutation's writes set the property n to the commit's ID, so that rows show who wrote them.
func parseMutation(name string, e *pb.Entity) *pb.Mutation {
	switch name {
	case "upsert":
		return upsertOf(e)
	case "insert":
		return &pb.Mutation{Operation: &pb.Mutation_Insert{Insert: e}}
	case "update":
		return &pb.Mutation{Operation: &pb.Mutation_Update{Update: e}}
	case "delete":
		return deleteOf(e.Key)
	case "increment":
		return incrementOf(e)
	}
	panic("a script has the unknown argument " + name)
}

func inSeconds[T ~int64](t T) int64 { return int64(t) / int64(seconds(1)) }

func describeResult(encoded []byte) string {
	res := must(DecodeResult(encoded))
	text := statusNames[res.Status]
	switch res.Status {
	case Committed, Prepared:
		text += fmt.Sprintf(" at %d", inSeconds(res.At))
	case Failed:
		text += fmt.Sprintf(": %v: %v", res.Failure.GRPCStatus().Code(), res.Failure)
	case Blocked:
		text += fmt.Sprintf(" by %d", res.Holder.ID.Nonce)
	default:
	}
	for _, m := range res.Mutations {
		if m.Conflict {
			text += fmt.Sprintf(", conflict with version %d", inSeconds(m.Version))
		}
		for _, v := range m.Transforms {
			text += fmt.Sprintf(", n=%d", v.GetIntegerValue())
		}
	}
	return text
}

func (s *store) describeRows() (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	for _, o := range must(DecodeState(s.record(scriptGroup).State)).recent {
		add("outcome %d, in the record: %s", o.id.Nonce, describeResult(o.result))
	}
	check(scanGroup(s.engine, replicated, "", nil, func(key, value []byte) bool {
		switch kv.Space(key[0]) {
		case kv.Locks:
			_, id := splitCommitKey(key)
			add("lock %d", id.Nonce)
		case kv.Outcomes:
			_, id := splitCommitKey(key)
			add("outcome %d: %s", id.Nonce, describeResult(readOutcome(id, wire.NewReader(value)).result))
		case kv.Reservations:
			add("reserved %d", entity.Key(key[1:]).ID())
		default:
			stored := must(entity.DecodeStored(value))
			n := must(entity.DecodeProperties(stored.Properties)).Properties["n"].GetIntegerValue()
			add("entity %d: n=%d, version %d, created %d", entity.Key(key[1:]).ID(), n, inSeconds(stored.Version), inSeconds(stored.Created))
		}
		return true
	}))
	return lines
}
