package checker

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kindred-db/kindred/internal/testkit/history"
)

// parse builds a one-node history from operations separated by semicolons:
//
//	FROM TO KIND OUTCOME [?TAG] [<READ]... [>WRITE]... [commit:OUTCOME[:REPLY]]... [rollback:OUTCOME]...
//
// An entity is KEY[@TAG][=VALUE,...]. The state, a list of entities, is what the final phase finds.
func parse(workload history.Workload, script, state string) *history.History {
	h := &history.History{Workload: workload, Nodes: 1}
	for line := range strings.SplitSeq(script, ";") {
		fields := strings.Fields(line)
		op := history.Op{
			Invoke: time.Duration(number(fields[0])), Complete: time.Duration(number(fields[1])),
			Kind: history.Kind(fields[2]), Outcome: history.Outcome(fields[3]),
		}
		for _, field := range fields[4:] {
			switch field[0] {
			case '?':
				op.Tag = field[1:]
			case '<':
				op.Reads = append(op.Reads, entity(field[1:]))
			case '>':
				op.Writes = append(op.Writes, entity(field[1:]))
			default:
				parts := strings.Split(field+":", ":")
				op.Attempts = append(op.Attempts, history.Attempt{Rollback: parts[0] == "rollback", Outcome: history.Outcome(parts[1]), Reply: parts[2]})
			}
		}
		h.Ops = append(h.Ops, op)
	}
	var final []history.Entity
	for field := range strings.FieldsSeq(state) {
		final = append(final, entity(field))
	}
	finish(h, final)
	return h
}

func finish(h *history.History, state []history.Entity) {
	present := slices.DeleteFunc(slices.Clone(state), func(e history.Entity) bool { return !e.Exists() })
	const end = time.Hour
	h.Ops = append(h.Ops,
		history.Op{Kind: history.Progress, Outcome: history.OK, Invoke: end, Complete: end + 1},
		history.Op{Kind: history.FinalScan, Outcome: history.OK, Invoke: end + 2, Complete: end + 3, Reads: present},
		history.Op{Kind: history.FinalRead, Outcome: history.OK, Invoke: end + 4, Complete: end + 5, Reads: state},
	)
}

func entity(text string) history.Entity {
	var e history.Entity
	name, values, exists := strings.Cut(text, "=")
	e.Key, e.Tag, _ = strings.Cut(name, "@")
	if exists {
		for value := range strings.SplitSeq(values, ",") {
			e.Values = append(e.Values, number(value))
		}
	}
	return e
}

func number(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		panic(fmt.Sprintf("bad script: %v", err))
	}
	return n
}
