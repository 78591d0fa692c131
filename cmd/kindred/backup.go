package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/bulk"
	"github.com/kindred-db/kindred/internal/bulk/backup"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
)

func backupCommand() *cobra.Command {
	var client clientFlags
	var keep int
	var readTime pastTime
	cmd := &cobra.Command{
		Use:   "backup FILE|DIRECTORY",
		Short: "Save one consistent snapshot of the whole cluster",
		Long: "Save every project, database and namespace, with the indexes, settings and ID state, to a new FILE\n" +
			"on this machine, to a file named by the time in an existing DIRECTORY, or with - to standard output.\n" +
			"The cluster goes on working. Tokens are not saved.\n\n" +
			"A file is read back, and then recorded in the cluster as its last whole backup.\n" +
			"For standard output, 'kindred backup verify --record' does that.",
		Example: "  kindred backup monday.backup\n  kindred backup /var/backups/kindred --keep 7\n  kindred backup verify monday.backup",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			target, err := client.target()
			if err != nil {
				return err
			}
			path, dated := args[0], isDirectory(args[0])
			if keep < 0 || keep > 0 && !dated {
				return usagef("--keep takes a number of backups, and needs a DIRECTORY that exists")
			}
			if keep > 0 && !readTime.IsZero() {
				return usagef("--keep cannot go with --read-time, since a backup of the past would take the place of a newer one")
			}
			if dated {
				path = backup.DatedPath(path, cmp.Or(readTime.Time, time.Now()))
			}
			summary, err := takeBackup(cmd, bulk.NewRemote(target), path, readTime.Time)
			if err == nil {
				err = printBackup(reportStream(cmd, path), client.json, summary, "Saved", "")
			}
			if err == nil && keep > 0 {
				err = backup.Prune(path, keep)
			}
			return err
		},
	}
	client.add(cmd.Flags())
	cmd.Flags().IntVar(&keep, "keep", 0, "once the backup is whole, delete all but this `number` of the newest in DIRECTORY (default: keep all)")
	addReadTime(cmd, &readTime)
	cmd.AddCommand(verifyCommand())
	return cmd
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return path != standardStream && err == nil && info.IsDir()
}

func takeBackup(cmd *cobra.Command, cluster *bulk.Remote, path string, readTime time.Time) (backup.Summary, error) {
	summary, err := tracked("Backing up", func(progress *backup.Progress) (summary backup.Summary, err error) {
		err = writeWhole(path, cmd.OutOrStdout(), func(out io.Writer) error {
			summary, err = backup.Write(cmd.Context(), cluster, readTime, out, progress)
			return err
		})
		return summary, err
	})
	if err != nil || path == standardStream {
		return summary, err // What became of a stream is not known here.
	}
	if _, err := readBackup(cmd, "Verifying", path, backup.Verify); err != nil {
		return summary, err
	}
	// The file is good whatever the cluster says, and the cluster's alert errs on the safe side.
	if err := recordBackup(cmd, cluster, summary); err != nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "Warning:", err)
	}
	return summary, nil
}

func recordBackup(cmd *cobra.Command, cluster *bulk.Remote, whole backup.Summary) error {
	if err := cluster.RecordBackup(cmd.Context(), opsapi.WholeBackup{Cluster: whole.Cluster, At: whole.At}); err != nil {
		return fmt.Errorf("the backup is whole, but the cluster has not recorded it: %w", err)
	}
	return nil
}

func verifyCommand() *cobra.Command {
	var client clientFlags
	var record bool
	cmd := &cobra.Command{
		Use:     "verify FILE",
		Short:   "Check that a backup is whole",
		Long:    "Check that a backup is whole. This needs no cluster, unless --record is given.",
		Example: "  kindred backup verify monday.backup\n  gunzip < monday.backup.gz | kindred backup verify --record -",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var target dial.Target
			if record {
				if target, err = client.target(); err != nil {
					return err
				}
			}
			summary, err := readBackup(cmd, "Verifying", args[0], backup.Verify)
			if err == nil && record {
				err = recordBackup(cmd, bulk.NewRemote(target), summary)
			}
			if err != nil {
				return err
			}
			return printBackup(cmd.OutOrStdout(), client.json, summary, "The backup is whole:", "")
		},
	}
	client.add(cmd.Flags())
	cmd.Flags().BoolVar(&record, "record", false, "if it is whole, record it as the last whole backup of its cluster, at --addr")
	return cmd
}

const tokensNote = "Tokens are not part of a backup: this cluster keeps its own, and those of the old cluster do not work here."

func restoreCommand() *cobra.Command {
	var client clientFlags
	var abandon bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Restore a backup into a cluster that holds no data",
		Long: "Restore a backup into an empty cluster of any size, and give it the backup's settings and indexes.\n" +
			"FILE is checked first; - reads standard input, which is checked as it goes.\n" +
			"Until the restore has finished, the cluster refuses data calls. One that was interrupted can be run again.\n\n" + tokensNote,
		Example:     "  kindred restore monday.backup",
		Annotations: map[string]string{flagsOnly: "abandon"},
		Args: func(cmd *cobra.Command, args []string) error {
			if !abandon {
				return cobra.ExactArgs(1)(cmd, args)
			}
			if len(args) > 0 {
				return usagef("--abandon takes no FILE")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if abandon {
				_, err := askAndPrint(cmd, &client, http.MethodPost, opsapi.Base+opsapi.AbandonRestorePath, printAbandoned)
				return err
			}
			target, err := client.target()
			if err != nil {
				return err
			}
			if !isPipe(args[0]) {
				if _, err := readBackup(cmd, "Verifying", args[0], backup.Verify); err != nil {
					return err
				}
			}
			summary, err := readBackup(cmd, "Restoring", args[0], func(name string, in io.Reader, progress *backup.Progress) (backup.Summary, error) {
				return backup.Restore(cmd.Context(), bulk.NewRemote(target), name, in, progress)
			})
			if err != nil {
				return err
			}
			return printBackup(cmd.OutOrStdout(), client.json, summary, "Restored", "\n"+tokensNote)
		},
	}
	client.add(cmd.Flags())
	cmd.Flags().BoolVar(&abandon, "abandon", false, "give up an unfinished restore, and open the cluster with the part that was written")
	return cmd
}

func printAbandoned(out io.Writer, _ struct{}) error {
	_, err := fmt.Fprintln(out, "The restore is abandoned. The cluster keeps the entities that were written, and has none of the backup's settings or indexes.\n"+
		"To restore another backup, start a new cluster on empty directories.")
	return err
}

func tracked(title string, work func(*backup.Progress) (backup.Summary, error)) (backup.Summary, error) {
	var progress backup.Progress
	return withProgress(title, false, func() (int64, int64) { return progress.Done.Load(), progress.Expected.Load() },
		func() (backup.Summary, error) { return work(&progress) })
}

func readBackup(cmd *cobra.Command, title, path string, read func(string, io.Reader, *backup.Progress) (backup.Summary, error)) (summary backup.Summary, err error) {
	err = readStream(cmd, path, func(name string, in io.Reader) (err error) {
		summary, err = tracked(title, func(progress *backup.Progress) (backup.Summary, error) { return read(name, in, progress) })
		return err
	})
	return summary, err
}

func printBackup(out io.Writer, asJSON bool, s backup.Summary, verb, note string) error {
	if asJSON {
		return printJSON(out, s)
	}
	return printCounts(out, "PROJECT", s.Projects, fmt.Sprintf("%s %s and %s in %s mode, as of %s.%s",
		verb, countEntities(s.Entities), countIndexes(s.Indexes), s.Settings.Mode, s.At.Format(time.RFC3339), note))
}
