package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/base/plural"
	"github.com/kindred-db/kindred/internal/opsapi"
)

func checkCommand() *cobra.Command {
	var client clientFlags
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Compare replicas with each other, and index rows with entities",
		Long: "Compare every group's replicas with each other, and every node's index rows with its entities,\n" +
			"while the cluster serves. It reads all the data on every node, and changes none.\n\n" +
			"Exit with status 0 only if everything was compared and nothing differs.",
		Example: "  kindred check",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			check, err := askAndPrint(cmd, &client, http.MethodPost, opsapi.CheckPath, printCheck)
			switch {
			case err != nil:
				return err
			case len(check.Findings) > 0:
				return errors.New("found damage; where one node has the bad copy, stop it, move its data directory aside and start it again to be refilled")
			case len(check.Unchecked) > 0:
				return errors.New("found no damage, but could not compare everything; run it again once 'kindred status --wait' passes")
			}
			return nil
		},
	}
	client.add(cmd.Flags())
	return cmd
}

func printCheck(out io.Writer, c opsapi.Check) error {
	for _, f := range c.Findings {
		fmt.Fprintf(out, "Damaged: %s on %v: %s\n", printable(cmp.Or(f.Group, "an unknown group")), f.Nodes, printable(f.Problem))
	}
	for _, what := range c.Unchecked {
		fmt.Fprintf(out, "Not checked: %s\n", printable(what))
	}
	_, err := fmt.Fprintf(out, "Compared %s. Over all copies, compared %s with %s. Findings: %d.\n",
		plural.Count(c.Groups, "group", "groups"), plural.Count(c.Entities, "entity", "entities"), plural.Count(c.IndexRows, "index row", "index rows"), len(c.Findings))
	return err
}
