package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/client/dial"
)

// askAndPrint asks the operator's API a question, and prints the answer as JSON or as text.
func askAndPrint[Reply any](cmd *cobra.Command, client *clientFlags, method, path string, text func(io.Writer, Reply) error) (reply Reply, err error) {
	target, err := client.target()
	if err != nil {
		return reply, err
	}
	if reply, err = dial.Call[Reply](cmd.Context(), target, method, path, struct{}{}); err != nil {
		return reply, err
	}
	if client.json {
		text = printJSON
	}
	return reply, text(cmd.OutOrStdout(), reply)
}
