// Kindred is a replicated database that speaks Google Cloud Datastore's API.
// This package is its command line: one file a subcommand, with its flags, its output, and the wiring of what it runs.
package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Exit codes, the same for every command.
const (
	exitFailed = 1
	exitUsage  = 2
)

func commands() []*cobra.Command {
	return []*cobra.Command{
		backupCommand(),
		benchCommand(),
		certsCommand(),
		changesCommand(),
		checkCommand(),
		completionCommand(),
		configCommand(),
		deleteCommand(),
		deletionsCommand(),
		demoCommand(),
		devCommand(),
		emulatorCommand(),
		envInitCommand(),
		exportCommand(),
		gcloudCommand(),
		getCommand(),
		groupCommand(),
		importCommand(),
		indexesCommand(),
		nodeCommand(),
		proxyCommand(),
		purgeCommand(),
		putCommand(),
		queryCommand(),
		readyCommand(),
		recoverCommand(),
		restoreCommand(),
		revertCommand(),
		serveCommand(),
		statusCommand(),
		tokenCommand(),
		topCommand(),
		ttlCommand(),
		upgradeCommand(),
		versionCommand(),
	}
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	root, started := newRoot()
	if cmd, err := root.ExecuteContextC(ctx); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %s\n", cmd.CommandPath(), describe(err))
		if _, misused := errors.AsType[usageError](err); misused || !*started {
			fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
			os.Exit(exitUsage)
		}
		os.Exit(exitFailed)
	}
}

// describe says "x: no such file or directory", without the system call that found it so.
func describe(err error) string {
	if p, ok := errors.AsType[*fs.PathError](err); ok && slices.Contains([]string{"open", "read", "stat", "lstat"}, p.Op) {
		return strings.Replace(err.Error(), p.Error(), p.Path+": "+p.Err.Error(), 1)
	}
	return err.Error()
}

// usageError is a mistake in the command line that parsing does not catch.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// newRoot also returns a flag that is set once the command line has been accepted.
func newRoot() (root *cobra.Command, started *bool) {
	started = new(bool)
	root = &cobra.Command{
		Use:   "kindred",
		Short: "A replicated database that speaks Google Cloud Datastore's API",
		Long: "Kindred is a replicated database that speaks Google Cloud Datastore's API.\n\n" +
			"Every flag can also be set by a variable: --data-dir is KINDRED_DATA_DIR.",
		Example:       "  kindred demo\n  kindred dev",
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := errors.Join(readEnvironment(cmd.Flags(), strings.Fields(cmd.Annotations[flagsOnly])), cmd.ValidateRequiredFlags(), checkFlagGroups(cmd))
			*started = err == nil
			return err
		},
	}
	root.AddCommand(commands()...)
	return root, started
}

// flagsOnly is a command's annotation that lists the flags which no variable sets.
const flagsOnly = "flags-only"

// readEnvironment sets each flag that was not given from its KINDRED_ variable.
func readEnvironment(flags *pflag.FlagSet, except []string) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := "KINDRED_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !f.Changed && f.Name != "help" && !slices.Contains(except, f.Name) {
			if bad := flags.Set(f.Name, value); bad != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", name, bad))
			}
		}
	})
	return err
}
