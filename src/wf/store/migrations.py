"""The database's tables, as the steps that build them.

A step only ever adds tables, indexes and optional columns. That is what lets an older `wf` share a database that a
newer one has migrated.
"""

from wf.store.database import Transaction

MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        # `document` and `launch` are wide and rarely change, so what every commit updates lives apart, in `heads`.
        """CREATE TABLE runs (
            id {key} PRIMARY KEY, created BIGINT NOT NULL, schema_version INTEGER NOT NULL, project TEXT NOT NULL,
            root_id TEXT NOT NULL, parent_id TEXT NOT NULL, parent_invocation TEXT, status TEXT NOT NULL,
            document TEXT NOT NULL, launch TEXT NOT NULL)""",
        "CREATE INDEX runs_of_project ON runs (parent_id, project, created) WHERE parent_id = ''",
        "CREATE INDEX runs_of_parent ON runs (parent_id, created)",
        "CREATE INDEX runs_of_invocation ON runs (parent_invocation) WHERE parent_invocation IS NOT NULL",
        "CREATE INDEX runs_by_status ON runs (status, parent_id, project, created)",
        """CREATE TABLE heads (
            run_id TEXT PRIMARY KEY, epoch INTEGER NOT NULL DEFAULT 0, last_write TEXT NOT NULL DEFAULT '',
            last_order BIGINT NOT NULL DEFAULT 0, last_activity_at TEXT, owner TEXT, heartbeat_at TEXT,
            active TEXT, totals TEXT, budget TEXT, work_units BIGINT NOT NULL DEFAULT 0,
            tokens DOUBLE PRECISION NOT NULL DEFAULT 0, cost DOUBLE PRECISION NOT NULL DEFAULT 0)""",
        """CREATE TABLE events (
            run_id TEXT NOT NULL, event_order BIGINT NOT NULL, id TEXT NOT NULL, schema_version INTEGER NOT NULL,
            event_type TEXT NOT NULL, step_name TEXT, created_at TEXT NOT NULL, data TEXT NOT NULL,
            PRIMARY KEY (run_id, event_order))""",
        """CREATE TABLE pauses (
            occurrence TEXT PRIMARY KEY, run_id TEXT NOT NULL, root_id TEXT NOT NULL, opened BIGINT NOT NULL,
            due DOUBLE PRECISION, data TEXT NOT NULL)""",
        "CREATE INDEX pauses_of_run ON pauses (run_id)",
        "CREATE INDEX pauses_of_root ON pauses (root_id, due)",
        """CREATE TABLE inbox (
            run_id TEXT NOT NULL, subject TEXT NOT NULL, root_id TEXT NOT NULL, id TEXT NOT NULL, data TEXT NOT NULL,
            outcome TEXT, PRIMARY KEY (run_id, subject))""",
        "CREATE INDEX inbox_waiting ON inbox (root_id) WHERE outcome IS NULL",
        "CREATE TABLE saved_sessions (name TEXT PRIMARY KEY, session TEXT NOT NULL)",
    ),
    (
        """CREATE TABLE slots (
            name TEXT NOT NULL, holder TEXT NOT NULL, run_id TEXT NOT NULL, epoch INTEGER NOT NULL,
            queued BIGINT NOT NULL, granted INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (name, holder))""",
        "CREATE INDEX slots_in_order ON slots (name, granted, queued)",
        "CREATE INDEX slots_of_run ON slots (run_id)",
        "CREATE TABLE notes (name {key} PRIMARY KEY, value TEXT NOT NULL)",
    ),
    (
        "ALTER TABLE heads ADD COLUMN listed DOUBLE PRECISION NOT NULL DEFAULT 0",
        """CREATE TABLE summaries (
            run_id TEXT PRIMARY KEY, last_order BIGINT NOT NULL, run TEXT NOT NULL, models TEXT NOT NULL,
            nodes TEXT NOT NULL)""",
    ),
    ("ALTER TABLE heads ADD COLUMN set_aside DOUBLE PRECISION NOT NULL DEFAULT 0",),
)
LATEST_VERSION = len(MIGRATIONS)


def migrate(transaction: Transaction, key_type: str) -> None:
    """Bring the tables up to date. The caller holds a lock that keeps other migrations out.

    `key_type` is the database's text type that sorts by bytes, which the search by id prefix relies on.
    """
    transaction.run("CREATE TABLE IF NOT EXISTS migrations (version INTEGER PRIMARY KEY)")
    current = transaction.run("SELECT COALESCE(MAX(version), 0) FROM migrations")[0][0]
    for version, statements in enumerate(MIGRATIONS[current:], current + 1):
        for statement in statements:
            transaction.run(statement.format(key=key_type))
        transaction.run("INSERT INTO migrations (version) VALUES (?)", (version,))
