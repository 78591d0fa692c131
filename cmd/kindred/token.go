package main

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/server/auth"
	"github.com/kindred-db/kindred/internal/server/certs"
	"github.com/kindred-db/kindred/placement"
)

type tokenFlags struct {
	clientFlags
	clusterKey string
}

func tokenCommand() *cobra.Command {
	var f tokenFlags
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Create, list, rotate and revoke bearer tokens",
		Long: "Create, list, rotate and revoke the bearer tokens that a node with --certs-dir asks for.\n\n" +
			"These commands need an admin token. To make the first, or to replace a lost one, give\n" +
			"--cluster-key in its place.",
		Example: "  kindred token create root --role admin --ca certs/ca.crt --cluster-key certs/cluster.key > root.token\n" +
			"  kindred token list --ca certs/ca.crt --token-file root.token",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	f.add(cmd.PersistentFlags())
	cmd.PersistentFlags().StringVar(&f.clusterKey, "cluster-key", "", "prove your right with the nodes' cluster.key `file`, in place of a token")
	cmd.AddCommand(f.createCommand(), f.listCommand(), f.rotateCommand(), f.revokeCommand())
	return cmd
}

func (f *tokenFlags) target() (dial.Target, error) {
	if f.clusterKey == "" {
		return f.clientFlags.target()
	}
	key, err := certs.ReadClusterKey(f.clusterKey)
	if err != nil {
		return dial.Target{}, fmt.Errorf("--cluster-key: %w", err)
	}
	// The token file is not read: it may be the one that is lost, or about to be written.
	target, err := credentialFlags{ca: f.ca}.reach(f.addr)
	target.Token = key.Keyholder()
	return target, err
}

func (f *tokenFlags) createCommand() *cobra.Command {
	var grant opsapi.Grant
	var expires expiry
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a token, and print it",
		Long: "Make a token, and print it. The cluster keeps only a hash, so it cannot be shown again.\n\n" +
			"A reader looks up and queries. A writer also commits. An admin also manages indexes,\n" +
			"data in and out, tokens and the cluster. A monitor sees only status and metrics, and a backup\n" +
			"token only takes backups. With --project, a token reaches only that project's data.",
		Example:     "  (umask 077; kindred token create shop --role writer --project shop > shop.token)",
		Args:        cobra.ExactArgs(1),
		Annotations: map[string]string{flagsOnly: "role project namespace expires"},
		RunE: func(cmd *cobra.Command, args []string) error {
			grant.Name, grant.Expires = args[0], expires.at
			if err := auth.Validate(grant); err != nil {
				return usageError{err}
			}
			return issueToken(cmd, f, opsapi.TokensPath, grant)
		},
	}
	cmd.Flags().StringVar(&grant.Role, "role", "", "the token's `role`: monitor, backup, reader, writer or admin")
	// Not a StringSlice, which reads an empty value as no limit at all.
	cmd.Flags().StringArrayVar(&grant.Projects, "project", nil, "limit the token to this `project`; repeat it for more (default: the whole cluster)")
	cmd.Flags().StringArrayVar(&grant.Namespaces, "namespace", nil, "limit a reader or a writer to this `namespace` of its projects, '' being the default one; repeat it for more")
	cmd.Flags().Var(&expires, "expires", "end the token after a time such as 90d, or at a date such as 2031-06-30 (default: never)")
	return cmd
}

func (f *tokenFlags) rotateCommand() *cobra.Command {
	overlap := span(day)
	var expires expiry
	cmd := &cobra.Command{
		Use:   "rotate NAME",
		Short: "Give a token a new secret, and print it",
		Long: "Give a token a new secret, and print it. The token keeps its name and its rights.\n" +
			"The old secret goes on working for --overlap, so that programs can change over with no failed call.",
		Example:     "  (umask 077; kindred token rotate shop --overlap 1h > shop.token.new) && mv shop.token.new shop.token",
		Args:        cobra.ExactArgs(1),
		Annotations: map[string]string{flagsOnly: "overlap expires"},
		RunE: func(cmd *cobra.Command, args []string) error {
			rotation := opsapi.Rotation{OverlapSeconds: uint32(min(time.Duration(overlap).Seconds(), math.MaxUint32)), Expires: expires.at}
			return issueToken(cmd, f, opsapi.TokensPath+"/"+url.PathEscape(args[0])+opsapi.RotatePath, rotation)
		},
	}
	cmd.Flags().Var(&overlap, "overlap", "how long the old secret goes on working; give 0 for one that has leaked")
	cmd.Flags().Var(&expires, "expires", "end the new secret after a time such as 90d, or at a date (default: it lasts as long as the old one was to)")
	return cmd
}

// issueToken makes a request that is answered with a secret, and prints that.
func issueToken[Request any](cmd *cobra.Command, f *tokenFlags, path string, req Request) error {
	target, err := f.target()
	if err != nil {
		return err
	}
	made, err := dial.Call[opsapi.NewToken](cmd.Context(), target, http.MethodPost, path, req)
	if err != nil {
		return err
	}
	if f.json {
		return printJSON(cmd.OutOrStdout(), made)
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), made.Token)
	return err
}

func tokenRow(t placement.Token) []string {
	namespaces, expires, overlap := "(all)", "never", "-"
	if len(t.Namespaces) > 0 {
		namespaces = fmt.Sprintf("%q", t.Namespaces)
	}
	if !t.Expires.IsZero() {
		expires = t.Expires.Format(time.RFC3339)
	}
	if len(t.Retiring) > 0 {
		overlap = t.Retiring[len(t.Retiring)-1].Expires.Format(time.RFC3339)
	}
	return []string{t.Name, t.Role, cmp.Or(strings.Join(t.Projects, ","), "(all)"), namespaces, t.Created.Format(time.RFC3339), expires, overlap}
}

func (f *tokenFlags) listCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the tokens' names, rights and ends",
		Example: "  kindred token list --ca certs/ca.crt --token-file root.token",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			target, err := f.target()
			if err != nil {
				return err
			}
			tokens, err := dial.Call[[]placement.Token](cmd.Context(), target, http.MethodGet, opsapi.TokensPath, struct{}{})
			if err != nil {
				return err
			}
			if f.json {
				return printJSON(cmd.OutOrStdout(), tokens)
			}
			rows := [][]string{{"NAME", "ROLE", "PROJECTS", "NAMESPACES", "CREATED", "EXPIRES", "OLD SECRET ENDS"}}
			for _, t := range tokens {
				rows = append(rows, tokenRow(t))
			}
			return printTable(cmd.OutOrStdout(), rows)
		},
	}
}

func (f *tokenFlags) revokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "revoke NAME",
		Short:   "Revoke a token",
		Long:    "Revoke a token. When the command returns, every live node refuses it.",
		Example: "  kindred token revoke shop --ca certs/ca.crt --token-file root.token",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			target, err := f.target()
			if err != nil {
				return err
			}
			_, err = dial.Call[struct{}](cmd.Context(), target, http.MethodDelete, opsapi.TokensPath+"/"+url.PathEscape(args[0]), struct{}{})
			if err != nil {
				return err
			}
			if f.json {
				return printJSON(cmd.OutOrStdout(), struct {
					Revoked string `json:"Revoked"`
				}{args[0]})
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), "Revoked token", args[0])
			return err
		},
	}
}
