package main

import (
	"cmp"
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/base/version"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
)

func versionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print this program's version",
		Long:    "Print this program's version. 'kindred status' shows those of running nodes.",
		Example: "  kindred version",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			build := struct {
				Version  string      `json:"Version"`
				Commit   string      `json:"Commit"`
				Levels   peer.Levels `json:"Levels"`
				Go       string      `json:"Go"`
				Platform string      `json:"Platform"`
			}{version.String(), version.Commit(), placement.SupportedLevels(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), build)
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "kindred", build.Version, build.Go, build.Platform, build.Levels, "commit", cmp.Or(build.Commit, "unknown"))
			return err
		},
	}
	addJSONFlag(cmd.Flags(), &asJSON)
	return cmd
}
