package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/base/plural"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/server"
	"github.com/kindred-db/kindred/placement"
)

type recoverFlags struct {
	logFlags
	into         string
	dryRun, json bool
}

// recovery is what the command prints as JSON.
type recovery struct {
	placement.Loss
	node.Recovered
	OldCopies   []string `json:"OldCopies,omitempty"`
	Directories []string `json:"Directories,omitempty"`
}

func recoverCommand() *cobra.Command {
	var f recoverFlags
	cmd := &cobra.Command{
		Use:   "recover DIR...",
		Short: "Make a new cluster from the directories of one that has lost a majority",
		Long: "Make a new cluster from the directories of one that has lost a majority.\n\n" +
			"Stop every node, and give all the data directories that survive. Their data is not changed.\n" +
			"Old copies that are set aside in them are read too.\n" +
			"This first says what may be missing. It then takes each entity group's most advanced copy, and\n" +
			"writes one data directory for each copy that the cluster kept. Start a node on each; more can join.",
		Example: "  kindred recover n1 n2 n5 --dry-run\n  kindred recover n1 n2 n5 --into recovered",
		Args:    cobra.MinimumNArgs(1),
		RunE:    func(cmd *cobra.Command, dirs []string) error { return f.run(dirs, cmd.OutOrStdout()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.into, "into", "", "a new `directory` for the new cluster's data directories")
	flags.BoolVar(&f.dryRun, "dry-run", false, "only say what may be missing")
	addJSONFlag(flags, &f.json)
	f.add(flags, slog.LevelWarn)
	cmd.MarkFlagsOneRequired("into", "dry-run")
	return cmd
}

// stores are open data directories.
type stores []kv.Engine

func (all *stores) open(dir string, log *slog.Logger) error {
	engine, err := server.OpenDir(dir, log)
	if err == nil {
		*all = append(*all, engine)
	}
	return err
}

func (all *stores) close() (err error) {
	for _, engine := range *all {
		err = errors.Join(err, engine.Close())
	}
	*all = nil
	return err
}

// findStores returns the old copies that are set aside in some data directories, and all the stores, each once.
func findStores(dirs []string) (copies, all []string, err error) {
	var seen []os.FileInfo
	for _, dir := range dirs {
		aside, err := server.OldCopies(vfs.Default, dir)
		if err != nil {
			return nil, nil, err
		}
		found := slices.DeleteFunc(append([]string{dir}, aside...), func(dir string) bool { return !kv.HasPebble(dir) })
		if len(found) == 0 {
			return nil, nil, fmt.Errorf("%s is not a node's data directory", dir)
		}
		for _, store := range found {
			info, err := os.Stat(store)
			if err != nil {
				return nil, nil, err
			}
			if slices.ContainsFunc(seen, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
				continue
			}
			seen, all = append(seen, info), append(all, store)
			if store != dir {
				copies = append(copies, store)
			}
		}
	}
	return copies, all, nil
}

func (f *recoverFlags) run(dirs []string, out io.Writer) (err error) {
	copies, dirs, err := findStores(dirs)
	if err != nil {
		return err
	}
	var old stores
	defer func() { err = errors.Join(err, old.close()) }()
	var survivors []placement.Survivor
	for i, dir := range dirs {
		if err := old.open(dir, f.logger()); err != nil {
			return err
		}
		survivors = append(survivors, placement.Survivor{Name: dir, Store: old[i]})
	}
	wreck, err := node.Examine(survivors)
	if err != nil {
		return err
	}
	text, result := out, recovery{Loss: wreck.Loss, OldCopies: copies}
	if f.json {
		text = io.Discard
	}
	for _, dir := range copies {
		fmt.Fprintf(text, "Reading the old copy %s too.\n", dir)
	}
	printLoss(text, wreck)
	if !f.dryRun {
		if result.Recovered, result.Directories, err = f.write(wreck); err != nil {
			return err
		}
		fmt.Fprintf(text, "\nRecovered %s. The new cluster resolves %s as it starts.\n"+
			"Start one node on each of these, with --join naming the others:\n",
			plural.Count(result.Groups, "entity group", "entity groups"),
			plural.Count(result.Locks, "lock of a prepared transaction", "locks of prepared transactions"))
		for _, dir := range result.Directories {
			fmt.Fprintln(text, " ", dir)
		}
	}
	if f.json {
		return printJSON(out, result)
	}
	return nil
}

func printLoss(out io.Writer, wreck *placement.Wreck) {
	loss := wreck.Loss
	fmt.Fprintf(out, "Cluster %s, replication factor %d.\n", wreck.Catalog.Cluster, wreck.Catalog.Factor)
	for _, n := range loss.Missing {
		fmt.Fprintf(out, "The directory of node %s at %s is missing.\n", n.ID, n.PeerAddr)
	}
	fmt.Fprintf(out, "%4d %s every acknowledged commit.\n", loss.Whole, plural.Of(loss.Whole, "slot has", "slots have"))
	fmt.Fprintf(out, "%4d %s may be missing commits that only lost nodes had.\n", loss.Doubtful, plural.Of(loss.Doubtful, "slot", "slots"))
	fmt.Fprintf(out, "%4d %s no current copy: %s entity groups are missing or out of date.\n",
		loss.Lost, plural.Of(loss.Lost, "slot has", "slots have"), plural.Of(loss.Lost, "its", "their"))
	if loss.System != placement.Whole {
		fmt.Fprintf(out, "The cluster's own slot is %s: the latest changes to settings, indexes and tokens may be missing. New IDs will start far past the old ones.\n", loss.System)
	}
	if loss.Fork != nil {
		fmt.Fprintf(out, "Node %s ran from an old copy of its disk. Of a group that was written in both histories, only the longer one given is kept.\n", loss.Fork.Node)
	}
	if loss.Doubtful+loss.Lost > 0 {
		fmt.Fprintln(out, "Where a commit is missing, a transaction over several groups may survive in part.")
	}
}

// write builds the directories under other names, so that a node cannot be started on half of one.
func (f *recoverFlags) write(wreck *placement.Wreck) (found node.Recovered, dirs []string, err error) {
	const unfinished = ".unfinished"
	if err := os.MkdirAll(f.into, 0o750); err != nil {
		return found, nil, fmt.Errorf("--into: %w", err)
	}
	if entries, err := os.ReadDir(f.into); err != nil || len(entries) > 0 {
		return found, nil, errors.Join(fmt.Errorf("--into: %s must be a new or empty directory", f.into), err)
	}
	var made stores
	for i := 0; i < wreck.Catalog.Factor && err == nil; i++ {
		dirs = append(dirs, filepath.Join(f.into, fmt.Sprint("node", i+1)))
		err = made.open(dirs[i]+unfinished, f.logger())
	}
	if err == nil {
		found, err = node.Recover(wreck, made, sched.Real{})
	}
	err = errors.Join(err, made.close())
	for i := 0; i < len(dirs) && err == nil; i++ {
		err = os.Rename(dirs[i]+unfinished, dirs[i])
	}
	for _, dir := range dirs {
		err = errors.Join(err, os.RemoveAll(dir+unfinished)) // Or it would bar the next try.
	}
	return found, dirs, err
}
