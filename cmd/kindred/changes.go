package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/client/changes"
	"github.com/kindred-db/kindred/internal/model/feed"
)

type changesRun struct {
	clientFlags
	request        feed.Request
	poster         changes.Poster
	checkpointPath string
	checkpoint     *changes.Checkpoint
}

func changesCommand() *cobra.Command {
	var r changesRun
	cmd := &cobra.Command{
		Use:   "changes",
		Short: "Follow a project's changes, as JSON Lines or as CloudEvents",
		Long: "Print every committed change to a project, in commit order, until interrupted. When a node fails, go on from another.\n" +
			"With --post, deliver each change to a handler that was written for Eventarc's Datastore events.",
		Example: "  kindred changes --project shop --kind Order\n  kindred changes --project shop --initial --checkpoint shop.position\n" +
			"  kindred changes --project shop --post http://localhost:8080/ --checkpoint shop.position",
		Args:        cobra.NoArgs,
		Annotations: map[string]string{flagsOnly: filterFlags + " database"},
		RunE:        r.run,
	}
	flags := cmd.Flags()
	r.add(flags)
	flags.StringVar(&r.request.Project, "project", "", "the `project` to follow (default $DATASTORE_PROJECT_ID)")
	flags.StringArrayVar(&r.request.Databases, "database", nil, "only entities in this `database`, where '' is the default one; repeat it for more")
	addFilterFlags(flags, &r.request.Kinds, &r.request.Namespaces)
	flags.StringVar(&r.request.Since, "since", "", "start after this `position` or RFC 3339 time, and not now")
	flags.BoolVar(&r.request.Initial, "initial", false, "first send what exists, as of one instant")
	flags.StringVar(&r.checkpointPath, "checkpoint", "", "keep the position in this `file`; once it has one, that replaces --since and --initial")
	flags.StringVar(&r.poster.URL, "post", "", "deliver CloudEvents to this `URL`, and print nothing; needs --checkpoint")
	flags.StringSliceVar(&r.poster.Types, "event-type", changes.EventTypes[:3], "the `types` of event to post: "+strings.Join(changes.EventTypes, ", "))
	flags.DurationVar(&r.poster.Timeout, "post-timeout", time.Minute, "how long the handler may take, before the event is sent again")
	return cmd
}

func (r *changesRun) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	// A script whose variable is empty would otherwise start from now, and miss changes.
	for _, name := range []string{"since", "checkpoint", "post"} {
		if given(name) && cmd.Flag(name).Value.String() == "" {
			return usagef("--%s is empty", name)
		}
	}
	handler, urlErr := url.Parse(r.poster.URL)
	_, sinceErr := r.request.Start()
	switch {
	case r.request.Project == "":
		return errNoProject
	case sinceErr != nil:
		return usagef("--%w", sinceErr)
	case !given("post") && (given("event-type") || given("post-timeout")):
		return usagef("--event-type and --post-timeout need --post")
	case !given("post"):
	case urlErr != nil || handler.Host == "" || (handler.Scheme != "http" && handler.Scheme != "https"):
		return usagef("--post is %.100q; give a URL such as http://localhost:8080/", r.poster.URL)
	case r.checkpointPath == "":
		return usagef("--post needs --checkpoint FILE, or a restart would miss changes")
	case len(r.poster.Types) == 0 || slices.ContainsFunc(r.poster.Types, func(t string) bool { return !slices.Contains(changes.EventTypes, t) }):
		return usagef("--event-type is %q; give some of %s", strings.Join(r.poster.Types, ","), strings.Join(changes.EventTypes, ", "))
	case r.poster.Timeout <= 0:
		return usagef("--post-timeout must be positive")
	}
	if err := r.request.Validate(); err != nil {
		return usageError{err}
	}
	return nil
}

func (r *changesRun) run(cmd *cobra.Command, _ []string) error {
	r.request.Project = orUsualProject(r.request.Project)
	if err := r.check(cmd); err != nil {
		return err
	}
	target, err := r.target()
	if err != nil {
		return err
	}
	var saved string
	if r.checkpointPath != "" {
		if r.checkpoint, saved, err = changes.OpenCheckpoint(r.checkpointPath); err != nil {
			return err
		}
	}
	if saved != "" {
		r.request.Since = saved
	}
	ctx := cmd.Context()
	r.poster.Retrying = func(err error) { fmt.Fprintf(cmd.ErrOrStderr(), "%s: %v; trying again\n", cmd.CommandPath(), err) }
	follower := changes.Follower{Pick: changes.AnyNode(target), Patience: sched.Forever, Retrying: r.poster.Retrying}
	err = follower.Follow(ctx, r.request, func(lines []byte, position string) error {
		if r.poster.URL != "" {
			return r.post(ctx, lines)
		}
		if _, err := cmd.OutOrStdout().Write(lines); err != nil {
			return err
		}
		return r.checkpoint.Reach(position)
	})
	switch {
	case ctx.Err() != nil:
		err = nil
	case r.checkpoint != nil && feed.IsLost(err):
		err = fmt.Errorf("%w, once you have deleted %s", err, r.checkpointPath)
	}
	return errors.Join(err, r.checkpoint.Save())
}

func (r *changesRun) post(ctx context.Context, lines []byte) error {
	for text := range bytes.Lines(lines) {
		line, err := feed.DecodeLine(text)
		if err != nil {
			return err
		}
		if err := r.poster.Post(ctx, line); err != nil {
			return err
		}
		if err := r.checkpoint.Reach(line.String()); err != nil {
			return err
		}
	}
	return nil
}
