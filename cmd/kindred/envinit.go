package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"

	"github.com/spf13/cobra"
)

const (
	defaultHostPort = "localhost:8081"
	envFile         = "kindred-env.json"
)

// emulatorEnv is what an emulator leaves in its directory for env-init.
type emulatorEnv struct {
	HostPort string `json:"HostPort"`
	Project  string `json:"Project"`
}

func envInitCommand() *cobra.Command {
	var given emulatorEnv
	var dataDir string
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "env-init",
		Short:   "Print the variables that point clients at the emulator",
		Long:    "Print the variables that point clients at the emulator that last started with this --data-dir.",
		Example: "  $(kindred env-init)\n  $(kindred env-init --host-port localhost:9000 --project shop)",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			saved, err := loadEnv(dataDir)
			if err != nil {
				return err
			}
			env := emulatorEnv{cmp.Or(given.HostPort, saved.HostPort, defaultHostPort), cmp.Or(given.Project, saved.Project)}
			return env.print(cmd.OutOrStdout(), asJSON)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&dataDir, "data-dir", "", "the emulator's `directory`, if it was given one")
	flags.StringVar(&given.HostPort, "host-port", "", "use this `host:port`, not the emulator's")
	flags.StringVar(&given.Project, "project", "", "use this `project`, not the emulator's")
	addJSONFlag(flags, &asJSON)
	return cmd
}

// print quotes nothing, since $(...) would keep the quotes. So it checks that no value needs any.
func (e emulatorEnv) print(out io.Writer, asJSON bool) error {
	host, port, err := splitHostPort(e.HostPort)
	if err = cmp.Or(err, checkProject(e.Project)); err != nil {
		return err
	}
	addr, all := dialAddr(host, port), map[string]string{}
	for _, v := range [][2]string{
		{"DATASTORE_DATASET", e.Project},
		{"DATASTORE_EMULATOR_HOST", addr},
		{"DATASTORE_EMULATOR_HOST_PATH", addr + "/datastore"},
		{"DATASTORE_HOST", "http://" + addr},
		{"DATASTORE_PROJECT_ID", e.Project},
	} {
		if v[1] == "" {
			continue
		}
		all[v[0]] = v[1]
		if !asJSON {
			fmt.Fprintf(out, "export %s=%s\n", v[0], v[1])
		}
	}
	if asJSON {
		return printJSON(out, all)
	}
	return nil
}

func (e emulatorEnv) save(dataDir string) error {
	text, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return saveInEmulatorDir(dataDir, envFile, text)
}

func loadEnv(dataDir string) (e emulatorEnv, err error) {
	text, err := loadFromEmulatorDir(dataDir, envFile)
	if len(text) > 0 {
		if err = json.Unmarshal(text, &e); err != nil {
			err = fmt.Errorf("read %s: %w", envFile, err)
		}
	}
	return e, err
}

var hostPortForm = regexp.MustCompile(`^(?:([\w.-]*)|\[([[:xdigit:]:.]+)\])(?::(\d+))?$`)

// splitHostPort reads --host-port as gcloud does: either half may be left out.
func splitHostPort(text string) (host, port string, err error) {
	parts := hostPortForm.FindStringSubmatch(text)
	if parts != nil {
		host, port = cmp.Or(parts[1], parts[2], "localhost"), cmp.Or(parts[3], "8081")
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return "", "", usagef("--host-port is %q; give HOST:PORT, with an IPv6 address in brackets", text)
	}
	return host, port, nil
}

// dialAddr is where a client on this machine reaches a listener.
func dialAddr(host, port string) string {
	if net.ParseIP(host).IsUnspecified() {
		host = "localhost"
	}
	return net.JoinHostPort(host, port)
}
