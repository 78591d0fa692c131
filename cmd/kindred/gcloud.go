package main

import (
	"cmp"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

const (
	projectFile = "gcloud-project"
	gcloudTakes = "It takes only `version`, `config set`, `emulators datastore start`, `emulators datastore env-init`, " +
		"`emulators firestore start --database-mode=datastore-mode`, `firestore databases describe`, `firestore databases update`, " +
		"`firestore fields ttls list` and `firestore fields ttls update`"
	// Java's LocalDatastoreHelper downloads Google's emulator unless it finds the second line, with this version or a later one.
	gcloudVersion = "Kindred's stand-in for the Google Cloud SDK\ncloud-datastore-emulator 2.3.1\n"
)

// gcloudCommand is what the emulator image runs in place of gcloud.
func gcloudCommand() *cobra.Command {
	return &cobra.Command{
		Use:                "gcloud",
		Short:              "Take the gcloud command lines that start Google's emulators",
		Long:               "Take the gcloud command lines that start Google's emulators.\n\n" + gcloudTakes + ".",
		Example:            "  kindred gcloud beta emulators datastore start --no-store-on-disk",
		Hidden:             true,
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			line := parseGcloud(args)
			// A line that stands for one of Kindred's commands gets that command's help.
			if _, err := line.translate(""); err != nil && line.wantsHelp() {
				return cmd.Help()
			}
			if len(line.words) == 4 && line.words[0] == "config" && line.words[1] == "set" {
				return setGcloudProperty(line.words[2], line.words[3])
			}
			if slices.Equal(line.words, []string{"version"}) || len(line.words) == 0 && slices.Contains(line.flags, "--version") {
				_, err := io.WriteString(cmd.OutOrStdout(), gcloudVersion)
				return err
			}
			configured, err := loadFromEmulatorDir("", projectFile)
			if err != nil {
				return err
			}
			own, err := line.translate(cmp.Or(os.Getenv("CLOUDSDK_CORE_PROJECT"), string(configured)))
			if err != nil {
				return err
			}
			root, started := newRoot()
			root.AddCommand(gcloudDatabasesCommand(), gcloudTTLsCommand())
			root.SetArgs(own)
			if err = root.ExecuteContext(cmd.Context()); err != nil && !*started {
				return usageError{err}
			}
			return err
		},
	}
}

// setGcloudProperty remembers the project. No other property means anything to an emulator.
func setGcloudProperty(name, value string) error {
	if name != "project" && name != "core/project" {
		return nil
	}
	if err := checkProject(value); err != nil {
		return err
	}
	return saveInEmulatorDir("", projectFile, []byte(value))
}

// gcloudLine is a command line, less the release track and the flags that only gcloud itself needs.
type gcloudLine struct {
	words, flags []string
	databaseMode string
}

func parseGcloud(args []string) (line gcloudLine) {
	for i := 0; i < len(args); i++ {
		name, value, joined := strings.Cut(args[i], "=")
		takeValue := func() string {
			if !joined && i+1 < len(args) {
				i++
				return args[i]
			}
			return value
		}
		switch name {
		case "--quiet", "-q", "--user-output-enabled", "--no-user-output-enabled", "--log-http":
		case "--verbosity", "--configuration", "--account":
			takeValue()
		case "--database-mode":
			line.databaseMode = takeValue()
		case "--use-firestore-in-datastore-mode":
			line.databaseMode, line.flags = "datastore-mode", append(line.flags, args[i])
		case "--import-data":
			line.flags = append(line.flags, "--seed="+takeValue())
		case "--project": // It may come before the words.
			line.flags = append(line.flags, name+"="+takeValue())
		default:
			if strings.HasPrefix(name, "-") || len(line.words) == 3 && line.words[0] != "config" {
				line.flags = append(line.flags, args[i])
			} else if len(line.words) > 0 || (name != "beta" && name != "alpha") {
				line.words = append(line.words, args[i])
			}
		}
	}
	return line
}

func (l gcloudLine) wantsHelp() bool {
	return slices.Contains(l.flags, "--help") || slices.Contains(l.flags, "-h")
}

// translate returns Kindred's command line. A flag given later overrides one that it puts first.
func (l gcloudLine) translate(project string) ([]string, error) {
	var own []string
	switch strings.Join(l.words, " ") {
	case "emulators datastore start":
		own = []string{"emulator"}
	case "emulators datastore env-init":
		own = []string{"env-init"}
	case "emulators firestore start":
		if l.databaseMode != "datastore-mode" {
			return nil, usagef("Kindred speaks Datastore's API and not Firestore's own; give --database-mode=datastore-mode")
		}
		own = []string{"emulator", "--use-firestore-in-datastore-mode", "--no-store-on-disk", "--host-port=localhost:8080"}
	case "firestore databases describe", "firestore databases update":
		own = slices.Clone(l.words[1:])
	case "firestore fields ttls":
		own = []string{"ttls"}
	default:
		return nil, usagef("this gcloud is Kindred's stand-in. %s", gcloudTakes)
	}
	if project != "" {
		own = append(own, "--project="+project)
	}
	return slices.Concat(own, l.flags), nil
}
