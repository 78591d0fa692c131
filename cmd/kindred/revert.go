package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/base/plural"
	"github.com/kindred-db/kindred/internal/bulk"
	"github.com/kindred-db/kindred/internal/model/feed"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/query/gql"
)

type revertRun struct {
	clientFlags
	filter            feed.Filter
	to                pastTime
	dryRun, yes, keys bool

	job *bulk.Revert
	// notes gets what is written for people: standard output, unless that is for JSON.
	notes io.Writer
}

// revertReport is what a revert has done or, in a dry run, would do.
type revertReport struct {
	To time.Time `json:"To"`
	// From is the time to revert to, to undo this revert.
	From   time.Time `json:"From"`
	DryRun bool      `json:"DryRun"`
	bulk.Actions
	Kinds bulk.Tallies `json:"Kinds"`
}

func revertCommand() *cobra.Command {
	var r revertRun
	cmd := &cobra.Command{
		Use:   "revert --to TIME",
		Short: "Put entities back as they were at an earlier time",
		Long: "Put entities back as they were at a time within the cluster's history, and delete those made since.\n" +
			"With no project, that is every entity of the cluster. It first shows what it will create, change and delete.\n\n" +
			"An entity that is written after the command begins is left alone and named, and the exit status is then 1.\n" +
			"The entities go back as new writes, and not all at one instant. So a revert that was interrupted\n" +
			"can be run again, and any revert can itself be reverted.",
		Example: "  kindred revert --project shop --kind Invoice --to 10m --dry-run --keys\n" +
			"  kindred revert --project shop --namespace acme --to 2030-01-31T09:00:00Z --yes",
		Args:        cobra.NoArgs,
		Annotations: map[string]string{flagsOnly: filterFlags + " to yes"},
		RunE:        r.run,
	}
	flags := cmd.Flags()
	r.add(flags)
	flags.Var(&r.to, "to", "the `time` to go back to: "+pastTimeHelp)
	flags.StringVar(&r.filter.Project, "project", "", "only entities of this `project` (default $DATASTORE_PROJECT_ID, or else all)")
	flags.StringArrayVar(&r.filter.Databases, "database", nil, "only entities in this `database` of the project, where '' is the default one; repeat it for more")
	addFilterFlags(flags, &r.filter.Kinds, &r.filter.Namespaces)
	flags.BoolVar(&r.dryRun, "dry-run", false, "show what would be done, and change nothing")
	flags.BoolVar(&r.keys, "keys", false, "show each entity's key, as well as the counts")
	flags.BoolVar(&r.yes, "yes", false, "do not ask before changing anything")
	return cmd
}

func (r *revertRun) run(cmd *cobra.Command, _ []string) error {
	switch {
	case r.to.IsZero():
		return usagef("name the time with --to: %s", pastTimeHelp)
	case cmd.Flags().Changed("project") && r.filter.Project == "": // A script's variable may be empty.
		return usagef("--project is empty; leave it out to revert every project")
	}
	r.filter.Project = orUsualProject(r.filter.Project)
	target, err := r.target()
	if err != nil {
		return err
	}
	r.notes = cmd.OutOrStdout()
	if r.json {
		r.notes = cmd.ErrOrStderr()
	}
	if r.job, err = bulk.NewRemote(target).BeginRevert(cmd.Context(), r.filter, r.to.Time); err != nil {
		return err
	}
	tallies, err := r.plan(cmd)
	if planned := tallies.Total().Written(); err == nil && planned > 0 && !r.dryRun {
		tallies, err = r.apply(cmd, planned)
	}
	if err != nil {
		return err
	}
	total := tallies.Total()
	if r.json {
		err = printJSON(cmd.OutOrStdout(), revertReport{r.job.To(), r.job.From(), r.dryRun, total, append(bulk.Tallies{}, tallies...)})
	}
	if total.Spare > 0 {
		return errors.Join(err, fmt.Errorf("%s written after the revert began, and left alone; to revert %s too, %s",
			plural.Count(total.Spare, "entity was", "entities were"), plural.Of(total.Spare, "it", "them"), r.again(r.job.To())))
	}
	return err
}

func (r *revertRun) again(to time.Time) string {
	return "run the command again with --to " + exactly(to)
}

func (r *revertRun) printStep(step opsapi.RevertStep) error {
	_, err := fmt.Fprintln(r.notes, step.Action, printable(gql.FormatKey(step.Key.Proto(), &pb.PartitionId{ProjectId: r.filter.Project})))
	return err
}

func (r *revertRun) plan(cmd *cobra.Command) (tallies bulk.Tallies, err error) {
	if r.keys {
		tallies, err = r.job.Plan(cmd.Context(), r.printStep)
	} else {
		tallies, err = withProgress("Comparing", false, func() (int64, int64) { return r.job.Done.Load(), 0 }, func() (bulk.Tallies, error) {
			return r.job.Plan(cmd.Context(), func(opsapi.RevertStep) error { return nil })
		})
	}
	if err != nil {
		return nil, err
	}
	if len(tallies) == 0 {
		_, err = fmt.Fprintf(r.notes, "Nothing to do: the entities are as they were at %s.\n", exactly(r.job.To()))
		return nil, err
	}
	rows := [][]string{{"PROJECT", "DATABASE", "NAMESPACE", "KIND", "CREATE", "CHANGE", "DELETE"}}
	for _, t := range tallies {
		rows = append(rows, []string{
			printable(t.Project), printable(cmp.Or(t.Database, "-")), printable(cmp.Or(t.Namespace, "-")), printable(t.Kind),
			fmt.Sprint(t.Create), fmt.Sprint(t.Change), fmt.Sprint(t.Delete),
		})
	}
	total := tallies.Total()
	closing := fmt.Sprintf("Going back to %s would create %s, change %d and delete %d.", exactly(r.job.To()), countEntities(total.Create), total.Change, total.Delete)
	return tallies, printTable(r.notes, append(rows, []string{closing}))
}

func (r *revertRun) apply(cmd *cobra.Command, planned int64) (bulk.Tallies, error) {
	if !r.yes {
		if err := confirm(cmd, "This reverts "+countEntities(planned)+".", fmt.Sprint(planned)); err != nil {
			return nil, err
		}
	}
	// This comes first, so that it is known even if the command is killed.
	fmt.Fprintf(r.notes, "To undo this revert, %s.\n", r.again(r.job.From()))
	tallies, err := withProgress("Reverting", false, func() (int64, int64) { return r.job.Done.Load(), planned }, func() (bulk.Tallies, error) {
		return r.job.Apply(cmd.Context(), func(step opsapi.RevertStep) error {
			if step.Action != opsapi.Spare {
				return nil
			}
			return r.printStep(step)
		})
	})
	if err != nil {
		return nil, fmt.Errorf("%w\nThe revert is incomplete. To finish it, %s", err, r.again(r.job.To()))
	}
	done := tallies.Total()
	_, err = fmt.Fprintf(r.notes, "Created %s, changed %d and deleted %d.\n", countEntities(done.Create), done.Change, done.Delete)
	return tallies, err
}
