package main

import (
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/bulk"
	"github.com/kindred-db/kindred/internal/bulk/backup"
	"github.com/kindred-db/kindred/internal/opsapi"
)

func backupCommand() *cobra.Command {
	var client clientFlags
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save one consistent snapshot of the whole cluster",
		Long: "Save every project, database and namespace, with the indexes, settings and ID state, to a new FILE\n" +
			"on this machine, or with - to standard output. The cluster goes on working. Tokens are not saved.",
		Example: "  kindred backup monday.backup\n  kindred backup verify monday.backup",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			target, err := client.target()
			if err != nil {
				return err
			}
			summary, err := tracked("Backing up", func(progress *backup.Progress) (summary backup.Summary, err error) {
				err = writeWhole(args[0], cmd.OutOrStdout(), func(out io.Writer) error {
					summary, err = backup.Write(cmd.Context(), bulk.NewRemote(target), out, progress)
					return err
				})
				return summary, err
			})
			if err != nil {
				return err
			}
			return printBackup(reportStream(cmd, args[0]), client.json, summary, "Saved", "")
		},
	}
	client.add(cmd.Flags())
	cmd.AddCommand(verifyCommand())
	return cmd
}

func verifyCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "verify FILE",
		Short:   "Check that a backup is whole, without a cluster",
		Example: "  kindred backup verify monday.backup\n  gunzip < monday.backup.gz | kindred backup verify -",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			summary, err := readBackup(cmd, "Verifying", args[0], backup.Verify)
			if err != nil {
				return err
			}
			return printBackup(cmd.OutOrStdout(), asJSON, summary, "The backup is whole:", "")
		},
	}
	addJSONFlag(cmd.Flags(), &asJSON)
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
