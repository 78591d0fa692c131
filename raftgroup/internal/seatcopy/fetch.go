package seatcopy

import (
	"context"
	"errors"
	"fmt"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/transfer"
)

// groupsAsked bounds the groups in one request.
const groupsAsked = 1024

// fetchRows makes the rows of some groups equal to the session's. If it fails within a group, it leaves that as p.unfinished.
func (p *pass) fetchRows(ctx context.Context, behind []change) error {
	for {
		behind = p.large.without(behind)
		if len(behind) == 0 {
			return nil
		}
		began := p.Sched.Now()
		req, bases, err := p.askForRows(behind)
		if err != nil {
			return err
		}
		page, err := ask(ctx, p.Node, rowsCall, p.from, req)
		if err != nil {
			if len(behind[0].cursor) > 0 && p.final == nil {
				p.unfinished = []change{behind[0]}
			}
			return err
		}
		if behind, err = p.importPage(ctx, page, bases, behind); err != nil {
			return err
		}
		if err := p.rest(ctx, began, page.busy); err != nil {
			return err
		}
	}
}

// askForRows asks for the next chunks of the first few groups, and returns the bases for the answers.
func (p *pass) askForRows(behind []change) (req rowsRequest, bases []transfer.Chunk, err error) {
	rows := &kv.Seeker{Reader: p.Engine}
	defer func() { err = errors.Join(err, rows.Close()) }()
	req.session = p.session
	room := p.pageBytes()
	for i := range min(len(behind), groupsAsked) {
		c := &behind[i]
		var basis transfer.Chunk
		if c.stored {
			if basis, err = transfer.ReadChunk(rows, p.Rows, c.id, c.cursor, max(c.basisBytes, p.pageBytes())); err != nil {
				return req, nil, err
			}
		}
		req.groups, bases = append(req.groups, wantedRows{c.id, transfer.WantOver(basis)}), append(bases, basis)
		room -= basis.Size()
		if room <= 0 || len(c.cursor) > 0 {
			break
		}
	}
	return req, bases, nil
}

// importPage stores a page, and returns the groups that are left.
func (p *pass) importPage(ctx context.Context, page rowsPage, bases []transfer.Chunk, behind []change) (left []change, err error) {
	chunks := make([]transfer.Chunk, len(page.pieces))
	for i, one := range page.pieces {
		if chunks[i], err = one.patch.Apply(bases[i]); err != nil {
			return nil, err
		}
		c := &behind[i]
		c.after.HistoryFrom, c.after.State = one.summary.HistoryFrom, one.summary.State
		c.basisBytes = one.patch.NextBasisBytes(chunks[i])
		c.received += one.patch.Size()
		p.unsynced += one.patch.Size()
	}
	for err == nil && len(chunks) > 0 {
		err = p.stage(ctx, func() { chunks, behind = p.importSome(chunks, behind) })
	}
	if err == nil && len(behind) > 0 && len(behind[0].cursor) > 0 {
		p.large.note(&behind[0])
	}
	return behind, err
}

// importSome does a bounded part of a page, and returns the chunks and the groups that are left.
func (p *pass) importSome(chunks []transfer.Chunk, behind []change) ([]transfer.Chunk, []change) {
	loop.Must(p.Store.Flush())
	rows := &kv.Seeker{Reader: p.Engine}
	defer func() { loop.Must(rows.Close()) }()
	if p.unsynced >= p.MessageBytes {
		p.Store.RequestSync() // Nothing waits for it. It only bounds what a power cut can undo.
		p.unsynced = 0
	}
	for ; len(chunks) > 0; chunks, behind = chunks[1:], behind[1:] {
		c := &behind[0]
		var held kv.Reader
		if c.stored {
			held = rows
		}
		p.Rows.LacksHistory(p.Store.Batch(), c.id, c.after.HistoryFrom)
		resume, err := p.Rows.Import(p.Store.Batch(), held, c.id, chunks[0])
		if err != nil {
			loop.Must(fmt.Errorf("copy group %q: %w", c.id, err))
		}
		if resume != nil {
			c.markPartial(p.Store)
			chunks[0] = chunks[0].From(resume)
			return chunks, behind
		}
		if len(chunks[0].End) > 0 { // That ends a page.
			c.markPartial(p.Store)
			c.cursor = chunks[0].End
			return nil, behind
		}
		c.stage(p.Store)
		p.Copied.Add(1)
	}
	return nil, behind
}

// followLogs brings some groups level with the session by applying the entries that they lack.
func (p *pass) followLogs(ctx context.Context, behind []change) error {
	for behind = p.large.without(behind); len(behind) > 0; {
		began := p.Sched.Now()
		req := logsRequest{session: p.session}
		for i := range min(len(behind), groupsAsked) {
			req.groups = append(req.groups, wantedLog{behind[i].id, behind[i].before.Applied})
		}
		page, err := ask(ctx, p.Node, logsCall, p.from, req)
		if err == nil {
			err = p.stage(ctx, func() { behind = p.applyPage(page, behind) })
		}
		if err == nil {
			err = p.rest(ctx, began, page.busy)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// applyPage returns the groups that are left. Each entry's rows go in one batch with the record that counts it.
func (p *pass) applyPage(page logsPage, behind []change) []change {
	for _, entries := range page.logs {
		c := &behind[0]
		for i, e := range entries {
			if i > 0 {
				loop.Must(p.Store.Flush()) // The state machine must see what it has staged for the group.
			}
			record := c.after
			record.State, record.Applied.Term, record.Applied.Index = c.before.State, e.Term, c.before.Applied.Index+1
			if command := e.Command(); len(command) > 0 {
				var err error
				if record.State, err = p.Apply(c.id, record.State, e.Stamp(), command); err != nil {
					loop.Must(fmt.Errorf("apply entry %d of copied group %q: %w", record.Applied.Index, c.id, err))
				}
			}
			c.save(p.Store, record)
		}
		if c.before.Applied == c.after.Applied {
			behind = behind[1:]
		}
	}
	return behind
}

// markPartial notes that a group's rows are a mixture, which stands for no position and must be finished or erased.
func (c *change) markPartial(store *logstore.Store) {
	if c.before.Installing == 0 {
		c.stored, c.before.Installing, c.before.Applied = true, logstore.Partial, logstore.Unborn().Applied
		store.StageRecord(c.id, &c.before)
		store.Batch().Set(partialKey(c.id), nil)
	}
}
