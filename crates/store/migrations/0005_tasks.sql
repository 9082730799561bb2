CREATE TABLE tasks (
    -- The id of its first run. It has a second only if that one ended before it did.
    id          TEXT PRIMARY KEY,
    run         TEXT NOT NULL UNIQUE REFERENCES runs (id),
    -- The issue or pull request that it is about, and the pull request that it works in, as FORGE:REPO#N or FORGE:REPO!N.
    subject     TEXT NOT NULL,
    pull        TEXT,
    status      TEXT NOT NULL,
    -- Raised by every write of the body, which names the step that it read.
    step        BIGINT NOT NULL,
    -- pause or stop.
    wish        TEXT,
    -- Raised when the forge may have news for it.
    nudges      BIGINT NOT NULL DEFAULT 0,
    -- Each poll looks at it: it has not ended, or its pull request may yet be reviewed.
    is_followed BIGINT NOT NULL,
    created_at  BIGINT NOT NULL,
    ended_at    BIGINT,
    body        TEXT NOT NULL
);
CREATE UNIQUE INDEX open_tasks ON tasks (subject) WHERE ended_at IS NULL;
CREATE INDEX tasks_by_subject ON tasks (subject);
CREATE INDEX tasks_by_pull ON tasks (pull);
CREATE INDEX followed_tasks ON tasks (id) WHERE is_followed = 1;

-- What forges have answered, to go with the ETag that makes the next request free.
CREATE TABLE forge_answers (
    request    TEXT PRIMARY KEY,
    etag       TEXT NOT NULL,
    next_page  TEXT,
    created_at BIGINT NOT NULL,
    body       TEXT NOT NULL
);
CREATE INDEX forge_answers_by_age ON forge_answers (created_at);
