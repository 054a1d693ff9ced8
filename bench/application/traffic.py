"""The transactions of workload A's mix, and the clients that send them."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from psycopg import pq

from bench.application.data import OTHER_STATUSES, TENANT_SKEW, TENANTS, Data, moment
from bench.application.servers import Side
from harness import HarnessError

CLIENTS = 4
# A status changes in one of this share of the orders, the newest.
RECENT_SHARE = 0.01

STATEMENTS = {
    b"begin": b"BEGIN",
    b"commit": b"COMMIT",
    b"order": b"INSERT INTO orders VALUES ($1, $2, $3, $4, $5, 'new', 19.90, $6, $6)",
    b"event": b"INSERT INTO events VALUES ($1, $1, 'placed', $2)",
    b"counter": b"INSERT INTO counters VALUES ($1, 1)"
    b" ON CONFLICT (id) DO UPDATE SET orders = counters.orders + 1",
    b"job": b"INSERT INTO jobs VALUES ($1, $1, 'queued', $2)",
    b"status": b"UPDATE orders SET status = $2, updated_at = $3 WHERE id = $1 RETURNING id",
    b"take": b"UPDATE jobs SET state = 'done' WHERE id = (SELECT id FROM jobs"
    b" WHERE state = 'queued' ORDER BY run_at LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING state",
    b"reference": b"SELECT * FROM orders o JOIN events e ON e.order_id = o.id"
    b" WHERE o.reference = $1",
    b"email": b"SELECT * FROM orders WHERE email = $1",
    b"newest": b"SELECT * FROM orders WHERE tenant = $1 ORDER BY created_at DESC, id DESC LIMIT 25",
}
SUCCESSES = (pq.ExecStatus.COMMAND_OK, pq.ExecStatus.TUPLES_OK)

Call = tuple[bytes, list[bytes]]
Transaction = list[Call]


def _call(name: bytes, *values: object) -> Call:
    return name, [str(value).encode() for value in values]


class Script:
    """Draws transactions. The orders end up the same however the clients of a turn interleave."""

    def __init__(self, data: Data) -> None:
        self._data = data
        self._random = random.Random(data.seed)
        self._newest = self._newest_before_turn = data.rows
        self._unchanged: Iterator[int] = iter(())

    def turn(self, count: int) -> list[Transaction]:
        """Kinds are dealt from shuffled decks, so that the queue of jobs keeps its length."""
        deck: list[Callable[[], Transaction]] = [self._place, self._change, self._take] * 3
        deck += [self._by_reference] * 5 + [self._by_email] * 2 + [self._newest_of_tenant] * 4
        last = self._newest_before_turn = self._newest
        recent = range(last, max(0, last - max(count, int(last * RECENT_SHARE))), -1)
        self._unchanged = iter(self._random.sample(recent, len(recent)))
        transactions: list[Transaction] = []
        while len(transactions) < count:
            self._random.shuffle(deck)
            transactions += [draw() for draw in deck]
        return transactions

    def _tenant(self) -> int:
        return 1 + int(TENANTS * self._random.random() ** TENANT_SKEW)

    def _place(self) -> Transaction:
        self._newest = order = self._newest + 1
        tenant, now = self._tenant(), moment(order)
        customer = self._random.randrange(self._data.customers)
        email, reference = self._data.email(customer), self._data.reference(order)
        return [
            _call(b"begin"),
            _call(b"order", order, tenant, customer, email, reference, now),
            _call(b"event", order, now),
            _call(b"counter", tenant),
            _call(b"job", order, now),
            _call(b"commit"),
        ]

    def _change(self) -> Transaction:
        now = moment(self._newest) + timedelta(seconds=self._random.random())
        return [_call(b"status", next(self._unchanged), self._random.choice(OTHER_STATUSES), now)]

    def _take(self) -> Transaction:
        return [_call(b"take")]

    def _by_reference(self) -> Transaction:
        order = self._random.randint(1, self._newest_before_turn)
        return [_call(b"reference", self._data.reference(order))]

    def _by_email(self) -> Transaction:
        return [_call(b"email", self._data.email(self._random.randrange(self._data.customers)))]

    def _newest_of_tenant(self) -> Transaction:
        return [_call(b"newest", self._tenant())]


class Clients:
    """Connections that last for all turns. They call libpq directly, which costs Python least."""

    def __init__(self, side: Side) -> None:
        self._connections = [side.connect() for _ in range(CLIENTS)]
        for connection in self._connections:
            for name, text in STATEMENTS.items():
                connection.pgconn.prepare(name, text)

    def close(self) -> None:
        for connection in self._connections:
            connection.close()

    def _send(self, client: int, call: Call, is_prepared: bool) -> pq.abc.PGresult:
        server, (name, values) = self._connections[client].pgconn, call
        if is_prepared:
            result = server.exec_prepared(name, values)
        else:
            result = server.exec_params(STATEMENTS[name], values)
        if result.status not in SUCCESSES:
            raise HarnessError(f"{name.decode()}: {result.error_message.decode()}")
        return result

    def answers(self, transactions: Sequence[Transaction], is_prepared: bool) -> list[object]:
        """The clients send them in rotation, so that every answer is determined."""
        results = (
            self._send(number % CLIENTS, call, is_prepared)
            for number, calls in enumerate(transactions)
            for call in calls
        )
        return [
            sorted([r.get_value(row, n) for n in range(r.nfields)] for row in range(r.ntuples))
            for r in results
        ]

    def latencies(self, transactions: Sequence[Transaction], is_prepared: bool) -> list[float]:
        """Each client takes the next transaction as soon as it is free."""
        waiting = iter(transactions)

        def serve(client: int) -> list[float]:
            seconds = []
            for calls in waiting:
                began = time.perf_counter()
                for call in calls:
                    self._send(client, call, is_prepared)
                seconds.append(time.perf_counter() - began)
            return seconds

        with ThreadPoolExecutor(CLIENTS) as threads:
            return [each for seconds in threads.map(serve, range(CLIENTS)) for each in seconds]
