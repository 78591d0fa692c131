package nemesis

import (
	"context"
	"errors"
	"time"
)

// Member is a node of a target that has the power to Reshape.
type Member interface {
	// Wipe stops the node and empties its disk.
	Wipe(ctx context.Context) error
	// Drain has the node's seats moved away, and waits for that.
	Drain(ctx context.Context) error
	// Invite starts one more node, and kills it a few times as it takes its share. Dismiss drains and stops it.
	Invite(ctx context.Context) error
	Dismiss(ctx context.Context) error
	// Settle waits until the node serves, and every seat is filled by a live node that has caught up.
	Settle(ctx context.Context) error
}

// reshaping changes a cluster's members. It begins with an outbreak, so that any
// fault falls on its moves, and is finished once that has healed. Only one runs
// at a time, since a second lost disk would be more than a cluster promises to survive.
type reshaping struct {
	name          string
	minNodes      int
	begin, finish func(ctx context.Context, m Member) (stopped bool, err error)
}

var reshapings = []reshaping{
	{
		"wipe", 3,
		func(ctx context.Context, m Member) (bool, error) { return true, m.Wipe(ctx) },
		func(context.Context, Member) (bool, error) { return false, nil },
	},
	{
		"join", 3,
		func(ctx context.Context, m Member) (bool, error) { return false, m.Invite(ctx) },
		func(ctx context.Context, m Member) (bool, error) { return false, m.Dismiss(ctx) },
	},
	{
		"drain", 4,
		func(ctx context.Context, m Member) (bool, error) {
			ctx, cancel := context.WithTimeout(ctx, tick)
			defer cancel()
			_ = m.Drain(ctx) // The moves go on unwatched, and finish reports any failure.
			return false, nil
		},
		// It comes back empty, and so joins.
		func(ctx context.Context, m Member) (bool, error) {
			if err := m.Drain(ctx); err != nil {
				return false, err
			}
			return true, m.Wipe(ctx)
		},
	},
}

// reshape runs one half of a reshaping, even if ctx has ended.
func (d *Driver) reshape(ctx context.Context, node int, half func(context.Context, Member) (bool, error)) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
	defer cancel()
	member, able := d.nodes[node].(Member)
	if !able {
		return errors.New("this target's nodes cannot be reshaped")
	}
	stopped, err := half(ctx, member)
	d.state[node].Killed = d.state[node].Killed || stopped
	return err
}

// inflict plays an outbreak, and heals the cluster.
func (d *Driver) inflict(ctx context.Context, o outbreak, play func() error) error {
	if o.reshaping == nil {
		return errors.Join(play(), d.Heal(ctx))
	}
	// A wiped node must be back, under its new name, before links to it can be cut.
	if err := errors.Join(d.reshape(ctx, o.member, o.reshaping.begin), d.Heal(ctx), play(), d.Heal(ctx)); err != nil {
		return err
	}
	settle := func(ctx context.Context, m Member) (bool, error) { return false, m.Settle(ctx) }
	if err := errors.Join(d.reshape(ctx, o.member, settle), d.reshape(ctx, o.member, o.reshaping.finish), d.Heal(ctx)); err != nil {
		return err
	}
	return d.reshape(ctx, o.member, settle)
}
