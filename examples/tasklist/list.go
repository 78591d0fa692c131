package main

import (
	"context"
	"errors"
	"time"

	"cloud.google.com/go/datastore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Task is one thing to do.
type Task struct {
	Key         *datastore.Key `datastore:"__key__"`
	List        string         `datastore:"list"`
	Description string         `datastore:"description,noindex"`
	Created     time.Time      `datastore:"created"`
	Done        bool           `datastore:"done"`
}

// TaskList is the parent of a grouped list's tasks.
type TaskList struct {
	Finished int `datastore:"finished,noindex"`
}

// list is one list of tasks, and the way that it is stored and read.
type list struct {
	client *datastore.Client
	name   string
	// roots makes each task an entity group, where otherwise the list is one.
	roots bool
	// eventual lets a grouped list be read from one replica as it is, with no quorum.
	eventual bool
}

func (l list) key() *datastore.Key { return datastore.NameKey("TaskList", l.name, nil) }

func (l list) parent() *datastore.Key {
	if l.roots {
		return nil
	}
	return l.key()
}

// add stores a task under an ID that the caller chose, so that calling it
// again, after an error that leaves the outcome unknown, cannot add a second.
func (l list) add(ctx context.Context, id, description string) error {
	task := Task{List: l.name, Description: description, Created: time.Now()}
	_, err := l.client.Mutate(ctx, datastore.NewInsert(datastore.NameKey("Task", id, l.parent()), &task))
	if status.Code(err) == codes.AlreadyExists {
		return nil
	}
	return err
}

// tasks returns the newest tasks.
func (l list) tasks(ctx context.Context) (tasks []Task, err error) {
	q := datastore.NewQuery("Task").Order("-created").Limit(pageSize)
	switch {
	case l.roots:
		q = q.FilterField("list", "=", l.name) // With no ancestor, it is always eventual.
	case l.eventual:
		q = q.Ancestor(l.key()).EventualConsistency()
	default:
		q = q.Ancestor(l.key())
	}
	_, err = l.client.GetAll(ctx, q, &tasks)
	return tasks, err
}

const pageSize = 50

// finish marks a task done and counts it, both or neither. It is safe to retry: the
// function reads all that it depends on, changes nothing outside the transaction,
// and does nothing if an earlier attempt turns out to have committed.
func (l list) finish(ctx context.Context, id string) (finished int, err error) {
	key := datastore.NameKey("Task", id, l.parent())
	var counts TaskList
	_, err = l.client.RunInTransaction(ctx, func(tx *datastore.Transaction) error {
		var task Task
		if err := tx.Get(key, &task); err != nil {
			return err
		}
		counts = TaskList{} // An earlier attempt may have left something here.
		if err := tx.Get(l.key(), &counts); err != nil && !errors.Is(err, datastore.ErrNoSuchEntity) {
			return err
		}
		if task.Done {
			return nil
		}
		task.Done = true
		counts.Finished++
		_, err := tx.Mutate(datastore.NewUpdate(key, &task), datastore.NewUpsert(l.key(), &counts))
		return err
	})
	return counts.Finished, err
}
