"""The spool's format. A released step never changes: a new format appends one."""

from zlib import crc32

SEAL_BYTES = 4


def sealed(key: bytes, has_seqs: int, versioned: int, history: bytes) -> bytes:
    """A session's history, behind a checksum of all that decides how far its consent reaches."""
    checksum = crc32(history, crc32(key, 2 * bool(has_seqs) + bool(versioned)))
    return checksum.to_bytes(SEAL_BYTES) + history


FUNCTIONS = (sealed,)
"""Those that the steps call."""

MIGRATIONS = (
    """
    -- `key` is a keyed hash, and `label` the redacted id. `history` is the gate's, in MessagePack.
    CREATE TABLE sessions (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        key BLOB NOT NULL UNIQUE,
        label TEXT NOT NULL,
        has_seqs INTEGER NOT NULL,
        versioned INTEGER NOT NULL,
        seen REAL NOT NULL DEFAULT 0,
        identities INTEGER NOT NULL DEFAULT 0,
        history BLOB
    );

    CREATE TABLE identities (
        session INTEGER NOT NULL,
        seq INTEGER NOT NULL,
        time INTEGER NOT NULL,
        PRIMARY KEY (session, seq, time)
    ) WITHOUT ROWID;

    -- Redacted records of one session and one envelope, stored once however many exporters wait.
    CREATE TABLE parcels (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        pipeline TEXT NOT NULL,
        rules TEXT NOT NULL,
        checksum INTEGER NOT NULL,
        manifest BLOB NOT NULL,
        contents BLOB NOT NULL
    );

    -- The records `start` to `stop` of a parcel, as one exporter is owed them. Ids give the order.
    -- With no consent, a row that is not held has FULL as its authority.
    CREATE TABLE outbox (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        parcel INTEGER NOT NULL,
        start INTEGER NOT NULL,
        stop INTEGER NOT NULL,
        exporter TEXT NOT NULL,
        signal TEXT NOT NULL,
        session INTEGER,
        state TEXT NOT NULL,
        origin TEXT,
        consent_seq INTEGER,
        consent_time INTEGER,
        since REAL NOT NULL,
        first_seq INTEGER NOT NULL,
        last_seq INTEGER NOT NULL,
        items INTEGER NOT NULL,
        size INTEGER NOT NULL
    );
    CREATE INDEX outbox_by_parcel ON outbox (parcel);
    CREATE INDEX queue ON outbox (exporter, signal) WHERE state = 'queued';
    CREATE INDEX holdings ON outbox (session, first_seq) WHERE state = 'held';

    -- Consents whose held records are not all queued yet.
    CREATE TABLE releases (
        id INTEGER PRIMARY KEY,
        session INTEGER NOT NULL,
        from_seq INTEGER NOT NULL,
        from_time INTEGER NOT NULL,
        until_time INTEGER NOT NULL,
        consent_seq INTEGER NOT NULL,
        consent_time INTEGER NOT NULL,
        through_parcel INTEGER NOT NULL
    );

    -- Parcels with dropped records that are still to be wiped.
    CREATE TABLE trash (parcel INTEGER PRIMARY KEY, size INTEGER NOT NULL);

    CREATE TABLE exporters (
        name TEXT PRIMARY KEY,
        origin TEXT NOT NULL,
        destination TEXT NOT NULL
    ) WITHOUT ROWID;

    CREATE TABLE faults (
        exporter TEXT NOT NULL,
        signal TEXT NOT NULL,
        message TEXT NOT NULL,
        at REAL NOT NULL,
        failing INTEGER NOT NULL,
        PRIMARY KEY (exporter, signal)
    ) WITHOUT ROWID;

    CREATE TABLE books (
        exporter TEXT NOT NULL,
        account TEXT NOT NULL,
        detail TEXT NOT NULL,
        count INTEGER NOT NULL,
        PRIMARY KEY (exporter, account, detail)
    ) WITHOUT ROWID;

    CREATE TABLE ledger (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        at REAL NOT NULL,
        exporter TEXT NOT NULL,
        destination TEXT NOT NULL,
        signal TEXT NOT NULL,
        session_id TEXT,
        first_seq INTEGER,
        last_seq INTEGER,
        records INTEGER NOT NULL,
        authority TEXT NOT NULL,
        feedback_seq INTEGER,
        feedback_time INTEGER,
        rules TEXT NOT NULL,
        findings TEXT NOT NULL,
        digest TEXT NOT NULL,
        rejected INTEGER NOT NULL
    );

    -- The gate that the spool last ran under, for commands that find no gateway running.
    CREATE TABLE gate (id INTEGER PRIMARY KEY CHECK (id = 1), config TEXT NOT NULL);
    """,
    """
    -- `in_doubt` says that a gap keeps some consent of the session from reaching all of its run.
    ALTER TABLE sessions ADD COLUMN profile TEXT NOT NULL DEFAULT '';
    ALTER TABLE sessions ADD COLUMN sender TEXT NOT NULL DEFAULT '';
    ALTER TABLE sessions ADD COLUMN in_doubt INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE sessions ADD COLUMN damaged_through INTEGER;
    ALTER TABLE sessions ADD COLUMN discarded INTEGER NOT NULL DEFAULT 0;
    UPDATE sessions SET profile = CASE WHEN has_seqs THEN 'dsh' ELSE coalesce(
        (SELECT nullif(json_extract(config, '$.profile'), 'dsh') FROM gate), ''
    ) END;

    -- A JSON list of the exporters whose copy was dropped unsent, and which a resend may replace.
    ALTER TABLE identities ADD COLUMN missed_by TEXT;

    -- For salvage. `exporters` is a JSON list of those for which the records were stored.
    ALTER TABLE parcels ADD COLUMN exporters TEXT;
    ALTER TABLE parcels ADD COLUMN signal TEXT;

    -- `authority` is FULL, feedback, manual or usage, and NULL while the row is held. `trace` is
    -- set if the records name no session themselves, and `session` is then their trace's, if any.
    ALTER TABLE outbox ADD COLUMN authority TEXT;
    ALTER TABLE outbox ADD COLUMN trace INTEGER;
    UPDATE outbox SET authority = CASE
        WHEN consent_time IS NULL THEN 'FULL'
        WHEN (SELECT has_seqs FROM sessions WHERE id = session) THEN 'feedback'
        ELSE 'manual'
    END WHERE state != 'held';
    DROP INDEX holdings;
    CREATE INDEX outbox_by_session ON outbox (session, state, first_seq);
    CREATE INDEX outbox_by_trace ON outbox (trace) WHERE trace NOT NULL;

    ALTER TABLE releases ADD COLUMN authority TEXT NOT NULL DEFAULT 'feedback';
    UPDATE releases SET authority = 'manual'
    WHERE session IN (SELECT id FROM sessions WHERE NOT has_seqs);

    -- `id` is a keyed hash of the sender, the resource and the trace id. Unless `named`, the trace
    -- is a session by itself. `session` is NULL once it has named two.
    CREATE TABLE traces (
        id INTEGER PRIMARY KEY,
        session INTEGER,
        named INTEGER NOT NULL,
        seen REAL NOT NULL
    );

    -- Consents whose request, which came at `arrival`, overtook an earlier one of its sender.
    CREATE TABLE waiting_consents (
        arrival INTEGER NOT NULL,
        session INTEGER NOT NULL,
        seq INTEGER NOT NULL,
        time INTEGER NOT NULL,
        first_seq INTEGER NOT NULL,
        floored INTEGER NOT NULL
    );

    ALTER TABLE ledger ADD COLUMN session INTEGER;
    CREATE INDEX labels ON sessions (label);
    UPDATE ledger SET session = (
        SELECT CASE count(*) WHEN 1 THEN id END FROM sessions WHERE label = session_id
    );
    DROP INDEX labels;
    CREATE INDEX ledger_by_session ON ledger (session) WHERE session NOT NULL;

    -- What each session remembers of its secrets, as fingerprints. `session` is the session's key.
    CREATE TABLE memories (
        session BLOB PRIMARY KEY,
        sender BLOB NOT NULL,
        seen REAL NOT NULL,
        struck INTEGER NOT NULL,
        unchecked INTEGER NOT NULL,
        contents BLOB NOT NULL
    ) WITHOUT ROWID;

    CREATE INDEX memories_unchecked ON memories (session) WHERE unchecked;

    CREATE TABLE exposures (
        fingerprint BLOB NOT NULL,
        session BLOB NOT NULL,
        session_id TEXT,
        rule TEXT NOT NULL,
        label TEXT NOT NULL,
        source TEXT NOT NULL,
        first REAL NOT NULL,
        last REAL NOT NULL,
        seen REAL NOT NULL,
        PRIMARY KEY (session, fingerprint)
    ) WITHOUT ROWID;

    -- Losses that `status` warns of, after their cause has passed.
    CREATE TABLE losses (
        reason TEXT PRIMARY KEY,
        records INTEGER NOT NULL,
        at REAL NOT NULL
    ) WITHOUT ROWID;
    """,
    """
    -- None is sealed twice, should damage have lowered the version in the header.
    UPDATE sessions SET history = sealed(key, has_seqs, versioned, history)
    WHERE history NOT NULL AND history != sealed(key, has_seqs, versioned, substr(history, 5));

    -- `discarded` was a flag, and becomes the time of the latest record that a person has erased.
    -- A session may have gone on since, and what it still has stored must stay free to leave.
    UPDATE sessions SET discarded = max(1, coalesce(CASE WHEN has_seqs THEN (
        SELECT max(time) FROM identities WHERE session = sessions.id AND seq < coalesce(
            (SELECT min(first_seq) FROM outbox WHERE session = sessions.id), seq + 1
        )
    ) ELSE coalesce(
        (SELECT min(first_seq) - 1 FROM outbox WHERE session = sessions.id AND signal != 'metrics'),
        CAST(seen * 1e9 AS INTEGER)
    ) END, 1)) WHERE discarded = 1;
    """,
)
