package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/client/demo"
)

func demoCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Show what entity groups cost and what they buy",
		Long: "Build a guestbook two ways on a three-node cluster with a slow link, through Google's own\n" +
			"client, and print what happens. Then stop a node and carry on. Nothing is left behind.",
		Example: "  kindred demo",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !asJSON {
				_, err := demo.Run(cmd.Context(), cmd.OutOrStdout(), demo.Usual())
				return err
			}
			report, err := demo.Run(cmd.Context(), io.Discard, demo.Usual())
			if err != nil {
				return err
			}
			return printJSON(cmd.OutOrStdout(), report)
		},
	}
	addJSONFlag(cmd.Flags(), &asJSON)
	return cmd
}
