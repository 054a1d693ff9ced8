"""Workload A's tables. A row is a function of its number and the seed, the same on both sides."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

DEFAULT_ROWS = 1_000_000
TENANTS = 200
# A tenant is drawn as a uniform number to this power, which gives the first a sixth of the orders.
TENANT_SKEW = 3
ORDERS_PER_CUSTOMER = 5
ORDERS_PER_DONE_JOB = 5
QUEUED_JOBS = 500
USUAL_STATUS = "delivered"
USUAL_STATUS_PERCENT = 97
OTHER_STATUSES = ("new", "paid", "shipped", "cancelled")
FIRST_MOMENT = datetime(2025, 1, 1, tzinfo=UTC)
SECONDS_PER_ORDER = 30
MAIL_DOMAIN = "@example.com"
MAIL_NAME_LENGTH = 10

TABLES = {
    "orders": "id bigint, tenant int, customer int, email text, reference uuid, status text,"
    " total numeric(10, 2), created_at timestamptz, updated_at timestamptz",
    "events": "id bigint, order_id bigint, kind text, at timestamptz",
    "jobs": "id bigint, order_id bigint, state text, run_at timestamptz",
    "counters": "id int, orders bigint",
}
# Each is named after its table.
INDEXES = {
    "orders_status": "(status)",
    "orders_tenant": "(tenant, created_at, id)",
    "orders_email": "(email)",
    "orders_reference": "(reference)",
    "orders_customer": "(customer)",
    "orders_updated": "(updated_at)",
    "events_order": "(order_id)",
    "events_at": "(at)",
    "jobs_queued": "(run_at) WHERE state = 'queued'",
}


def moment_sql(order: str) -> str:
    return f"(timestamptz '{FIRST_MOMENT}' + ({order}) * interval '{SECONDS_PER_ORDER} s')"


def moment(order: int) -> datetime:
    return FIRST_MOMENT + timedelta(seconds=order * SECONDS_PER_ORDER)


@dataclass(frozen=True)
class Data:
    rows: int
    seed: int

    @property
    def customers(self) -> int:
        return self.rows // ORDERS_PER_CUSTOMER

    def draw_sql(self, purpose: int, limit: int, row: str = "i") -> str:
        """A number below the limit. Each purpose has a sequence of its own."""
        hashed = f"hashint8extended({row}, {self.seed * 100 + purpose})"
        return f"(({hashed} & x'7fffffffffff'::bigint) % {limit})"

    def reference_sql(self, order: str) -> str:
        return f"md5('{self.seed} order ' || {order})::uuid"

    def reference(self, order: int) -> str:
        return hashlib.md5(f"{self.seed} order {order}".encode()).hexdigest()

    def email_sql(self, customer: str) -> str:
        return f"left(md5('{self.seed} ' || {customer}), {MAIL_NAME_LENGTH}) || '{MAIL_DOMAIN}'"

    def email(self, customer: int) -> str:
        name = hashlib.md5(f"{self.seed} {customer}".encode()).hexdigest()
        return name[:MAIL_NAME_LENGTH] + MAIL_DOMAIN

    def orders(self, first: int, last: int) -> str:
        customer = self.draw_sql(1, self.customers)
        tenant = f"1 + floor({TENANTS} * ({self.draw_sql(2, 10**9)} / 1e9::float8) ^ {TENANT_SKEW})"
        status = (
            f"CASE WHEN {self.draw_sql(3, 100)} < {USUAL_STATUS_PERCENT} THEN '{USUAL_STATUS}' ELSE"
            f" (ARRAY{list(OTHER_STATUSES)})[1 + {self.draw_sql(4, len(OTHER_STATUSES))}] END"
        )
        updated = f"{moment_sql('i')} - {self.draw_sql(6, 10**7)} * interval '1 us'"
        return (
            f"SELECT i, {tenant}, {customer}, {self.email_sql(customer)},"
            f" {self.reference_sql('i')}, {status}, {self.draw_sql(5, 50_000)} * 0.01,"
            f" {moment_sql('i')}, {updated} + interval '10 s' FROM {_numbers(first, last)}"
        )

    def events(self, first: int, last: int) -> str:
        return f"SELECT i, i, 'placed', {moment_sql('i')} FROM {_numbers(first, last)}"

    def jobs(self, last: int) -> str:
        """Those of the newest orders up to this one."""
        first = last - self.rows // ORDERS_PER_DONE_JOB - QUEUED_JOBS + 1
        state = f"CASE WHEN i > {last - QUEUED_JOBS} THEN 'queued' ELSE 'done' END"
        return f"SELECT i, i, {state}, {moment_sql('i')} FROM {_numbers(first, last)}"

    def statements(self, method: str) -> list[str]:
        """What makes the tables anew."""
        contents = {
            "orders": self.orders(1, self.rows),
            "events": self.events(1, self.rows),
            "jobs": self.jobs(self.rows),
            "counters": f"SELECT i, 0 FROM {_numbers(1, TENANTS)}",
        }
        return [
            f"DROP TABLE IF EXISTS {', '.join(TABLES)}",
            *(f"CREATE TABLE {table} ({columns})" for table, columns in TABLES.items()),
            *(f"INSERT INTO {table} {rows}" for table, rows in contents.items()),
            f"VACUUM (FREEZE, ANALYZE) {', '.join(TABLES)}",
            *(f"ALTER TABLE {table} ADD PRIMARY KEY (id)" for table in TABLES),
            *(
                f"CREATE INDEX {index} ON {index.split('_')[0]} USING {method} {columns}"
                for index, columns in INDEXES.items()
            ),
        ]


def _numbers(first: int, last: int) -> str:
    return f"(SELECT generate_series({first}::bigint, {last})) numbers (i)"
