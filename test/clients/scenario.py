"""A scenario for Google's Python client. scripts/clients runs it over gRPC and over HTTP."""

import datetime
import json
import os
import unittest
import urllib.request

from google.api_core import exceptions
from google.cloud import datastore
from google.cloud.datastore.helpers import GeoPoint
from google.cloud.datastore.query import Or, PropertyFilter

HOST = os.environ["DATASTORE_EMULATOR_HOST"]
PROJECT = "python-scenario"
db = datastore.Client(project=PROJECT)


def control(name, **body):
    data = json.dumps({"project": PROJECT, **body}).encode()
    urllib.request.urlopen(f"http://{HOST}/kindred/v1/test/{name}", data).close()


def task(name, **properties):
    entity = datastore.Entity(db.key("Task", name))
    entity.update(properties)
    return entity


def put_tasks(n):
    db.put_multi([task(f"t{i}", rank=i, done=i % 2 == 0) for i in range(n)])


class Scenario(unittest.TestCase):
    def setUp(self):
        control("reset")

    def test_values_read_back_unchanged(self):
        entity = datastore.Entity(db.key("List", "home", "Task"), exclude_from_indexes=["long"])
        entity.update(
            text="héllo", whole=2**62, half=0.5, yes=True, nothing=None, bytes=b"\x00\xff", tags=["a", "b"],
            when=datetime.datetime(2024, 1, 2, 3, 4, 5, 678901, datetime.timezone.utc),
            where=GeoPoint(1.5, -2.5), other=db.key("Task", 1), long="x" * 2000,
        )
        db.put(entity)
        self.assertIsNotNone(entity.key.id)
        self.assertEqual(db.get(entity.key), entity)
        db.delete(entity.key)
        self.assertIsNone(db.get(entity.key))

    def test_allocated_ids_differ(self):
        self.assertEqual(len({key.id for key in db.allocate_ids(db.key("Task"), 20)}), 20)

    def test_paging_visits_each_entity_once(self):
        put_tasks(25)
        ranks, cursor = [], None
        for size in (10, 10, 5):
            results = db.query(kind="Task", order=["-rank"]).fetch(limit=10, start_cursor=cursor)
            page = [t["rank"] for t in next(results.pages)]
            self.assertEqual(len(page), size)
            ranks, cursor = ranks + page, results.next_page_token
        self.assertEqual(ranks, list(range(24, -1, -1)))

    def test_filters_and_aggregations(self):
        put_tasks(10)
        ends = db.query(kind="Task").add_filter(filter=Or([PropertyFilter("rank", "=", 0), PropertyFilter("rank", ">", 8)]))
        self.assertEqual([t["rank"] for t in ends.fetch()], [0, 9])
        done = db.query(kind="Task").add_filter(filter=PropertyFilter("done", "=", True))
        [totals] = db.aggregation_query(done).count("n").sum("rank", "sum").avg("rank", "mean").fetch()
        self.assertEqual({t.alias: t.value for t in totals}, {"n": 5, "sum": 20, "mean": 4})

    def test_transactions_commit_roll_back_and_conflict(self):
        put_tasks(2)

        def swap():
            tx = db.transaction()
            tx.begin()
            a, b = (db.get(db.key("Task", name), transaction=tx) for name in ("t0", "t1"))
            tx.put(task("t0", rank=b["rank"]))
            tx.put(task("t1", rank=a["rank"]))
            return tx

        winner, loser, dropped = swap(), swap(), swap()
        dropped.rollback()
        winner.commit()
        # Over HTTP the client picks the class by status, so only the parents of gRPC's classes fit both.
        with self.assertRaisesRegex(exceptions.Conflict, "too much contention"):
            loser.commit()
        self.assertEqual(db.get(db.key("Task", "t0"))["rank"], 1)

    def test_errors_have_their_classes(self):
        with self.assertRaisesRegex(exceptions.BadRequest, "longer than 1500 bytes"):
            db.put(task("big", text="x" * 1501))
        with self.assertRaisesRegex(exceptions.BadRequest, "Only ancestor queries"), db.transaction():
            list(db.query(kind="Task").fetch())
        control("fail-commits", code="RESOURCE_EXHAUSTED")
        with self.assertRaises(exceptions.TooManyRequests):
            put_tasks(1)

    def test_a_held_replica_is_stale_for_queries_and_not_for_lookups(self):
        control("hold")
        put_tasks(1)
        self.assertEqual(list(db.query(kind="Task").fetch()), [])
        self.assertEqual(db.get(db.key("Task", "t0"))["rank"], 0)
        control("release")
        self.assertEqual(len(list(db.query(kind="Task").fetch())), 1)


if __name__ == "__main__":
    unittest.main()
