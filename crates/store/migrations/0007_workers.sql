-- Null once the call is settled. A reservation or settlement whose answer was lost is sent again, and must count once.
ALTER TABLE calls ADD COLUMN open_key TEXT;

-- The rest is for workers that have different homes, and stays empty on SQLite.

-- Work that one process does for all, such as holding a chat connection.
CREATE TABLE seats (
    name        TEXT PRIMARY KEY,
    worker      TEXT NOT NULL,
    lease_until BIGINT NOT NULL
);

-- Prompt files, skills, jobs and core memory, by their path in the home. One that was deleted has no digest and no body.
CREATE TABLE files (
    path          TEXT PRIMARY KEY,
    digest        TEXT,
    is_executable BIGINT NOT NULL,
    body          BYTEA
);

-- Files that people sent, by their path in the workspace, and files that are yet to be sent, by their piece's id.
CREATE TABLE attachments (
    name         TEXT PRIMARY KEY,
    -- Only one that was received has one.
    conversation TEXT,
    person       TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    body         BYTEA NOT NULL
);
CREATE INDEX attachments_by_conversation ON attachments (conversation);

-- What a task's checkout holds beyond its base branch, as a git bundle.
CREATE TABLE checkouts (
    subject TEXT PRIMARY KEY,
    -- New each time that a worker takes the checkout up, which shuts the one before it out.
    holder  TEXT NOT NULL,
    note    TEXT,
    bundle  BYTEA
);
