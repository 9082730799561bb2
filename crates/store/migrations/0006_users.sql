-- Who can sign in to the console.
CREATE TABLE users (
    person    TEXT PRIMARY KEY,
    username  TEXT NOT NULL UNIQUE,
    -- An admin who is not deactivated.
    can_admin BIGINT NOT NULL,
    body      TEXT NOT NULL
);

-- The accounts, in lower case, whose runs are a user's. The user's own person is one of them.
CREATE TABLE ties (
    account TEXT PRIMARY KEY,
    person  TEXT NOT NULL REFERENCES users (person)
);

-- Sessions, API tokens and one-time links, each under the SHA-256 of its secret.
CREATE TABLE credentials (
    hash       TEXT PRIMARY KEY,
    id         TEXT NOT NULL,
    kind       TEXT NOT NULL,
    -- Empty for the link that makes the first admin.
    person     TEXT NOT NULL,
    label      TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT
);
CREATE INDEX credentials_by_person ON credentials (person);

-- Recent attempts to sign in that have not succeeded. The name is hashed, since people type passwords there.
CREATE TABLE attempts (
    name       TEXT NOT NULL,
    address    TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

-- What a call was for: `job:NAME`, or else its run's kind.
ALTER TABLE calls ADD COLUMN work TEXT NOT NULL DEFAULT '';
UPDATE calls SET work = COALESCE(
    (SELECT 'job:' || o.job FROM occurrences o WHERE o.run = calls.run LIMIT 1),
    (SELECT r.kind FROM runs r WHERE r.id = calls.run), '');

-- The sums of `calls`, so that a chart does not have to read every call.
CREATE TABLE usage_totals (
    day           TEXT NOT NULL,
    person        TEXT NOT NULL,
    model         TEXT NOT NULL,
    work          TEXT NOT NULL,
    calls         BIGINT NOT NULL,
    input_tokens  BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cache_read    BIGINT NOT NULL,
    micros        BIGINT NOT NULL,
    estimated     BIGINT NOT NULL,
    PRIMARY KEY (day, person, model, work)
) /* WITHOUT ROWID */;
INSERT INTO usage_totals
SELECT day, person, model, work, COUNT(*), SUM(input_tokens), SUM(output_tokens), SUM(cache_read), SUM(micros), SUM(estimated)
FROM calls GROUP BY day, person, model, work;

CREATE INDEX runs_by_person ON runs (LOWER(person), id);
CREATE INDEX runs_ended_early ON runs (status, id) WHERE status IN ('failed', 'cancelled');
CREATE INDEX revisions_by_person ON revisions (person, id);
