package kindredtest_test

import (
	"context"
	"fmt"
	"time"

	"cloud.google.com/go/datastore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/kindredtest"
)

var ctx = context.Background()

type Account struct {
	Email   string
	Balance int
	Active  bool
}

func account(name string) *datastore.Key { return datastore.NameKey("Account", name, nil) }

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func checked[T any](value T, err error) T {
	check(err)
	return value
}

func count(client *datastore.Client, kind string) int {
	return len(checked(client.GetAll(ctx, datastore.NewQuery(kind).KeysOnly(), nil)))
}

// A test would call kindredtest.New(t), which also closes the cluster.
func Example() {
	c := checked(kindredtest.Start())
	defer c.Close()

	checked(c.Client.Put(ctx, account("a"), &Account{Balance: 10}))
	fmt.Println(count(c.Client, "Account"))
	c.Reset()
	fmt.Println(count(c.Client, "Account"))
	// Output:
	// 1
	// 0
}

// A global query cannot enforce uniqueness, since it may miss the latest writes. A key can.
func ExampleCluster_Hold() {
	c := checked(kindredtest.Start())
	defer c.Close()

	naive := func(email string) {
		taken := datastore.NewQuery("Naive").FilterField("Email", "=", email).KeysOnly()
		if len(checked(c.Client.GetAll(ctx, taken, nil))) == 0 {
			checked(c.Client.Put(ctx, datastore.IncompleteKey("Naive", nil), &Account{Email: email}))
		}
	}
	corrected := func(email string) {
		_, err := c.Client.Mutate(ctx, datastore.NewInsert(datastore.NameKey("Corrected", email, nil), &Account{Email: email}))
		if status.Code(err) != codes.AlreadyExists {
			check(err)
		}
	}

	c.Hold()
	for range 2 {
		naive("a@example.com")
		corrected("a@example.com")
	}
	c.Release()
	fmt.Println("naive accounts:", count(c.Client, "Naive"))
	fmt.Println("corrected accounts:", count(c.Client, "Corrected"))
	// Output:
	// naive accounts: 2
	// corrected accounts: 1
}

// A global query can show one side of a transfer. A read-only transaction cannot.
func ExampleCluster_Hold_partOfATransaction() {
	c := checked(kindredtest.Start())
	defer c.Close()
	keys := []*datastore.Key{account("from"), account("to")}
	checked(c.Client.PutMulti(ctx, keys, []Account{{Balance: 100}, {Balance: 0}}))

	c.Hold(account("to"))
	checked(c.Client.RunInTransaction(ctx, func(tx *datastore.Transaction) error {
		_, err := tx.PutMulti(keys, []Account{{Balance: 70}, {Balance: 30}})
		return err
	}))

	var accounts []Account
	checked(c.Client.GetAll(ctx, datastore.NewQuery("Account"), &accounts))
	fmt.Println("naive total:", accounts[0].Balance+accounts[1].Balance)

	checked(c.Client.RunInTransaction(ctx, func(tx *datastore.Transaction) error { return tx.GetMulti(keys, accounts) }, datastore.ReadOnly))
	fmt.Println("corrected total:", accounts[0].Balance+accounts[1].Balance)
	// Output:
	// naive total: 70
	// corrected total: 100
}

// A query can return an entity that no longer matches its filter, so check what matters again.
func ExampleCluster_HoldIndexes() {
	c := checked(kindredtest.Start())
	defer c.Close()
	checked(c.Client.Put(ctx, account("a"), &Account{Active: true}))

	c.HoldIndexes()
	checked(c.Client.Put(ctx, account("a"), &Account{Active: false}))

	var accounts []Account
	checked(c.Client.GetAll(ctx, datastore.NewQuery("Account").FilterField("Active", "=", true), &accounts))
	fmt.Println("naive bills sent:", len(accounts))

	bills := 0
	for _, a := range accounts {
		if a.Active {
			bills++
		}
	}
	fmt.Println("corrected bills sent:", bills)
	// Output:
	// naive bills sent: 1
	// corrected bills sent: 0
}

// A transaction's function may run more than once, so it must have no other effect.
func ExampleCluster_FailCommits() {
	c := checked(kindredtest.Start())
	defer c.Close()
	receipts := 0
	pay := func(tx *datastore.Transaction) error {
		_, err := tx.Put(account("a"), &Account{Balance: 10})
		return err
	}

	c.FailCommits(1, codes.Aborted)
	checked(c.Client.RunInTransaction(ctx, func(tx *datastore.Transaction) error {
		receipts++
		return pay(tx)
	}))
	fmt.Println("naive receipts:", receipts)

	receipts = 0
	c.FailCommits(1, codes.Aborted)
	if _, err := c.Client.RunInTransaction(ctx, pay); err == nil {
		receipts++
	}
	fmt.Println("corrected receipts:", receipts)
	// Output:
	// naive receipts: 2
	// corrected receipts: 1
}

// The client resends a put whose reply was lost, and a key with no ID then gets a second one.
func ExampleCluster_LoseReplies() {
	c := checked(kindredtest.Start())
	defer c.Close()

	c.LoseReplies(1, codes.Unavailable)
	checked(c.Client.Put(ctx, datastore.IncompleteKey("Naive", nil), &Account{}))
	fmt.Println("naive accounts:", count(c.Client, "Naive"))

	c.LoseReplies(1, codes.Unavailable)
	keys := checked(c.Client.AllocateIDs(ctx, []*datastore.Key{datastore.IncompleteKey("Corrected", nil)}))
	checked(c.Client.Put(ctx, keys[0], &Account{}))
	fmt.Println("corrected accounts:", count(c.Client, "Corrected"))
	// Output:
	// naive accounts: 2
	// corrected accounts: 1
}

// Outside a transaction, a batch is atomic only within each entity group.
func ExampleCluster_ApplyInPart() {
	c := checked(kindredtest.Start())
	defer c.Close()
	keys, before, after := []*datastore.Key{account("from"), account("to")}, []Account{{Balance: 100}, {}}, []Account{{Balance: 70}, {Balance: 30}}
	total := func() int {
		accounts := make([]Account, len(keys))
		check(c.Client.GetMulti(ctx, keys, accounts))
		return accounts[0].Balance + accounts[1].Balance
	}

	checked(c.Client.PutMulti(ctx, keys, before))
	c.ApplyInPart(1)
	_, err := c.Client.PutMulti(ctx, keys, after)
	fmt.Println("naive:", status.Code(err), total())

	checked(c.Client.PutMulti(ctx, keys, before))
	c.ApplyInPart(1)
	_, err = c.Client.RunInTransaction(ctx, func(tx *datastore.Transaction) error {
		_, err := tx.PutMulti(keys, after)
		return err
	})
	fmt.Println("corrected:", status.Code(err), total())
	// Output:
	// naive: Unknown 70
	// corrected: OK 100
}

// One entity group takes only so many commits. Spread writes over many.
func ExampleCluster_SetCeiling() {
	c := checked(kindredtest.Start())
	defer c.Close()
	c.SetCeiling(0.01, 2)
	log := func(parent *datastore.Key) (written int) {
		for range 3 {
			if _, err := c.Client.Put(ctx, datastore.IncompleteKey("Event", parent), &Account{}); err == nil {
				written++
			}
		}
		return written
	}

	fmt.Println("naive events written:", log(datastore.NameKey("Log", "all", nil)))
	fmt.Println("corrected events written:", log(nil))
	// Output:
	// naive events written: 2
	// corrected events written: 3
}

// A node that is cut off goes on answering global queries, from what it had. It refuses a strong read.
func ExampleCluster_Partition() {
	c := checked(kindredtest.Start())
	defer c.Close()
	checked(c.Client.Put(ctx, account("a"), &Account{Active: true}))

	c.Partition(0)
	checked(c.ClientOf(1).Put(ctx, account("a"), &Account{Active: false}))

	var accounts []Account
	checked(c.Client.GetAll(ctx, datastore.NewQuery("Account"), &accounts))
	fmt.Println("naive lets a closed account in:", accounts[0].Active)

	var a Account
	soon, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	fmt.Println("corrected lets it in:", c.Client.Get(soon, account("a"), &a) == nil && a.Active)
	// Output:
	// naive lets a closed account in: true
	// corrected lets it in: false
}

// A transaction ends with the node that began it. Only code that runs it again gets through.
func ExampleCluster_Restart() {
	c := checked(kindredtest.Start())
	defer c.Close()
	restarted := false
	open := func(tx *datastore.Transaction) error {
		if !restarted {
			restarted = true
			c.Restart(0)
		}
		_, err := tx.Put(account("a"), &Account{})
		return err
	}

	tx := checked(c.Client.NewTransaction(ctx))
	check(open(tx))
	_, err := tx.Commit()
	fmt.Println("naive:", err)

	restarted = false
	_, err = c.Client.RunInTransaction(ctx, open)
	fmt.Println("corrected:", err)
	// Output:
	// naive: datastore: concurrent transaction
	// corrected: <nil>
}

// A test can ask what its code wrote, and in which commits, with no waiting.
func ExampleCluster_Changes() {
	c := checked(kindredtest.Start())
	defer c.Close()
	changes := c.Changes("Account")

	keys := []*datastore.Key{account("ann"), account("bob")}
	checked(c.Client.RunInTransaction(context.Background(), func(tx *datastore.Transaction) error {
		_, err := tx.PutMulti(keys, make([]struct{ Balance int }, len(keys)))
		return err
	}))
	check(c.Client.Delete(context.Background(), keys[0]))

	for i, commit := range changes.Commits() {
		for _, change := range commit.Changes {
			fmt.Printf("commit %d: %s, before: %t, after: %t\n", i, change.Key.Name, change.Old != nil, change.New != nil)
		}
	}
	// Output:
	// commit 0: ann, before: false, after: true
	// commit 0: bob, before: false, after: true
	// commit 1: ann, before: true, after: false
}
