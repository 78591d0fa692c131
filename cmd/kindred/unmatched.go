package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/spf13/pflag"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/plural"
	"github.com/kindred-db/kindred/internal/bulk/exportfile"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
)

// A name that matches nothing is most often mistyped, and a transfer that
// succeeded without it would pass for a whole one. So it fails, and says what there is.

func addAllowEmptyFlag(flags *pflag.FlagSet, allow *bool) {
	flags.BoolVar(allow, "allow-empty", false, "succeed even if there are no entities, or none for some --kind or --namespace")
}

func errUnmatched(problem, known string) error {
	if known != "" {
		problem += "; " + known
	}
	return dberr.New(dberr.NotFound, "%s. If that is expected, give --allow-empty", problem)
}

// shownNames is the most that a message lists of one sort.
const shownNames = 20

func quoteNames(names []string) string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	var quoted []string
	for _, name := range names[:min(len(names), shownNames)] {
		quoted = append(quoted, strconv.Quote(name))
	}
	if len(names) > shownNames {
		quoted = append(quoted, "and more")
	}
	return strings.Join(quoted, ", ")
}

func describeNames(f exportfile.Filter, conjunction string) string {
	var parts []string
	if n := len(f.Kinds); n > 0 {
		parts = append(parts, plural.Of(n, "the kind ", "the kinds ")+quoteNames(f.Kinds))
	}
	if n := len(f.Namespaces); n > 0 {
		parts = append(parts, plural.Of(n, "the namespace ", "the namespaces ")+quoteNames(f.Namespaces))
	}
	return strings.Join(parts, " "+conjunction+" ")
}

func nothingMatches(sieve *exportfile.Sieve) string {
	return "nothing matches " + describeNames(sieve.Unmatched(), "or")
}

// unmatchedImport explains a sieve that is not satisfied.
func unmatchedImport(sieve *exportfile.Sieve) error {
	if sieve.Met.Empty() {
		return errUnmatched("the input has no entities", "")
	}
	return errUnmatched(nothingMatches(sieve), "the input has "+describeNames(sieve.Met, "and"))
}

// unmatchedExport explains a sieve that is not satisfied. It leaves out what the cluster does not tell this caller.
func unmatchedExport(ctx context.Context, target dial.Target, sel opsapi.Selection, sieve *exportfile.Sieve) error {
	known, err := listContents(ctx, target, sel)
	if !sieve.Unmatched().Empty() {
		if err != nil {
			return errUnmatched(nothingMatches(sieve), "")
		}
		if !known.Empty() {
			return errUnmatched(nothingMatches(sieve), "you can see "+describeNames(known, "and"))
		}
	}
	ask := func(path string) []opsapi.Database {
		found, _ := dial.Call[[]opsapi.Database](ctx, target, http.MethodGet, path, struct{}{})
		return found
	}
	var names []string
	for _, d := range ask(opsapi.ProjectDatabasesPath(url.PathEscape(sel.Project))) {
		names = append(names, d.Database)
	}
	if len(names) > 0 {
		return errUnmatched(fmt.Sprintf("database %q of project %q has no entities", sel.Database, sel.Project), "you can see the databases "+quoteNames(names))
	}
	for _, d := range ask(opsapi.DatabasesPath) {
		names = append(names, d.Project)
	}
	problem := fmt.Sprintf("project %q has no entities", sel.Project)
	if len(names) == 0 {
		return errUnmatched(problem, "")
	}
	return errUnmatched(problem, "you can see the projects "+quoteNames(names))
}

// listContents reads the first kinds and namespaces of a database from its statistics.
func listContents(ctx context.Context, target dial.Target, sel opsapi.Selection) (known exportfile.Filter, err error) {
	conn, err := target.Conn()
	if err != nil {
		return known, err
	}
	defer conn.Close()
	list := func(statistic string) (names []string, _ error) {
		resp, err := pb.NewDatastoreClient(conn).RunQuery(ctx, &pb.RunQueryRequest{
			ProjectId: sel.Project, DatabaseId: sel.Database,
			QueryType: &pb.RunQueryRequest_GqlQuery{GqlQuery: &pb.GqlQuery{QueryString: fmt.Sprintf("SELECT __key__ FROM %s LIMIT %d", statistic, shownNames+1), AllowLiterals: true}},
		})
		for _, result := range resp.GetBatch().GetEntityResults() {
			names = append(names, result.GetEntity().GetKey().GetPath()[0].GetName())
		}
		return names, err
	}
	if known.Kinds, err = list("__Stat_Kind__"); err != nil {
		return known, err
	}
	known.Namespaces, err = list("__Stat_Namespace__")
	return known, err
}
