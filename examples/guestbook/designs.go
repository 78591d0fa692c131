package main

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/datastore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// pageSize is the number of greetings that a page shows.
const pageSize = 20

// Greeting is one entry in a book.
type Greeting struct {
	Key  *datastore.Key `datastore:"__key__"`
	Book string         `datastore:"book"`
	Text string         `datastore:"text,noindex"`
	Date time.Time      `datastore:"date"`
}

// design is one way to store a book.
type design struct {
	Name, About string
	// grouped puts a book's greetings under one parent, and so in one entity group.
	grouped bool
	// merges adds the visitor's own recent greetings to what the query finds.
	merges bool
}

var designs = []design{
	{Name: "roots", About: "Each greeting is a root. Writes scale, but the global query may not show yours yet."},
	{Name: "group", About: "The book is one entity group. The ancestor query shows every greeting, but the book takes about one a second.", grouped: true},
	{Name: "merged", About: "Each greeting is a root, and your own are merged in from a cookie. Writes scale, and you always see yours.", merges: true},
}

// bookKey names a group. No entity need be stored under it.
func bookKey(book string) *datastore.Key { return datastore.NameKey("Book", book, nil) }

// sign stores a greeting once, however often it is called with the same ticket and text.
// The key is made from them, since an incomplete key would give each attempt a greeting of its own.
func (d design) sign(ctx context.Context, client *datastore.Client, book, ticket, text string) (Greeting, error) {
	name := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", book, ticket, text))
	key := datastore.NameKey("Greeting", hex.EncodeToString(name[:16]), nil)
	if d.grouped {
		key.Parent = bookKey(book)
	}
	g := Greeting{Key: key, Book: book, Text: text, Date: time.Now().Truncate(time.Microsecond)}
	_, err := client.Mutate(ctx, datastore.NewInsert(key, &g))
	if status.Code(err) == codes.AlreadyExists {
		return g, nil
	}
	return g, err
}

// newest returns a page of the book. own holds what the visitor has lately written.
func (d design) newest(ctx context.Context, client *datastore.Client, book string, own []Greeting) ([]Greeting, error) {
	q := datastore.NewQuery("Greeting").Order("-date").Limit(pageSize)
	if d.grouped {
		q = q.Ancestor(bookKey(book)) // Strongly consistent.
	} else {
		q = q.FilterField("book", "=", book) // Eventually consistent.
	}
	var page []Greeting
	if _, err := client.GetAll(ctx, q, &page); err != nil || !d.merges {
		return page, err
	}
	for _, g := range own {
		if g.Book == book && !slices.ContainsFunc(page, g.same) {
			page = append(page, g)
		}
	}
	slices.SortStableFunc(page, func(a, b Greeting) int { return b.Date.Compare(a.Date) })
	return page[:min(len(page), pageSize)], nil
}

func (g Greeting) same(other Greeting) bool { return g.Key.Equal(other.Key) }
