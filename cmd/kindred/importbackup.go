package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/bulk/backup"
	"github.com/kindred-db/kindred/internal/bulk/exportfile"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/opsapi"
)

// backupPart picks the part of a backup to import. A backup has many projects and databases, which must never be merged.
type backupPart struct {
	// project is empty, and database nil, for all.
	project  string
	database *string
	// met has the databases that came by, and found says whether any was picked.
	met   map[opsapi.Database]bool
	found bool
}

// follow makes the part, where it was not named, that of the same name as the destination.
func (b *backupPart) follow(project, database string) {
	b.project, b.met = cmp.Or(b.project, project), map[opsapi.Database]bool{}
	if b.database == nil && (project != "" || database != "") {
		b.database = &database
	}
}

func (b *backupPart) picks(key entity.Key) bool {
	p := key.Partition()
	b.met[opsapi.Database{Project: p.Project, Database: p.Database}] = true
	picked := (b.project == "" || b.project == p.Project) && (b.database == nil || *b.database == p.Database)
	b.found = b.found || picked
	return picked
}

// unmatched explains a part that a backup lacks. It is nil if the backup has that part, or has nothing.
func (b *backupPart) unmatched() error {
	if b.found || len(b.met) == 0 {
		return nil
	}
	var projects, databases []string
	for d := range b.met {
		projects = append(projects, d.Project)
		if b.project == "" || d.Project == b.project {
			databases = append(databases, d.Database)
		}
	}
	if b.project != "" && !slices.Contains(projects, b.project) {
		return errUnmatched(fmt.Sprintf("the backup has no project %q", b.project), "--from-project can name one of "+quoteNames(projects))
	}
	return errUnmatched(fmt.Sprintf("the backup has no database %q", *b.database), "--from-database can name one of "+quoteNames(databases))
}

func isBackupFile(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false // Whoever opens it next will say why.
	}
	defer f.Close()
	return backup.Starts(bufio.NewReader(f))
}

func (r *importRun) readBackup(name string, in io.Reader, sieve *exportfile.Sieve) iter.Seq2[*pb.Entity, error] {
	r.part.follow(r.job.Project, r.job.Database)
	return sieve.Apply(backup.Entities(name, in, r.part.picks))
}

// importBackup reads a file through once, so that damage or a mistyped name fails with nothing written.
func (r *importRun) importBackup(cmd *cobra.Command, target dial.Target, path string) error {
	sieve, count := exportfile.NewSieve(r.filter), int64(0)
	if err := readStream(cmd, path, func(name string, in io.Reader) error {
		for _, err := range r.readBackup(name, in, sieve) {
			if err != nil {
				return err
			}
			count++
		}
		return nil
	}); err != nil {
		return err
	}
	if !r.allowEmpty && !sieve.Satisfied() {
		return r.unmatched(sieve)
	}
	return readStream(cmd, path, func(name string, in io.Reader) error {
		return r.load(cmd, target, sieve, r.readBackup(name, in, sieve), false, func() (int64, int64) { return r.job.Written.Load(), count })
	})
}
