CREATE TABLE jobs (
    name        TEXT PRIMARY KEY,
    -- New at every write. A write names the version that it read, so only one process can claim an occurrence.
    version     TEXT NOT NULL,
    owner       TEXT NOT NULL,
    place       TEXT,
    -- A file, a setting or the daemon's start bears on it, so it is loaded at each start.
    is_declared BIGINT NOT NULL,
    due_at      BIGINT,
    -- When a job that is of no more use may be deleted.
    expires_at  BIGINT,
    body        TEXT NOT NULL
);
CREATE INDEX jobs_by_due ON jobs (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX jobs_by_place ON jobs (place, due_at);
CREATE INDEX jobs_by_owner ON jobs (owner);
CREATE INDEX jobs_by_expiry ON jobs (expires_at) WHERE expires_at IS NOT NULL;

-- What became of each time that a job was due. The rows outlive the job.
CREATE TABLE occurrences (
    job        TEXT NOT NULL,
    seq        BIGINT NOT NULL,
    owner      TEXT NOT NULL,
    due_at     BIGINT NOT NULL,
    -- on_time, late or by_hand, which have a run, or missed or skipped, which do not.
    start      TEXT NOT NULL,
    -- How many times in a row were missed or skipped.
    times      BIGINT NOT NULL,
    run        TEXT REFERENCES runs (id),
    -- What the scheduler has yet to see: 1 for the run's end, and 2 more for each failed delivery.
    review     BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (job, seq)
);
CREATE INDEX occurrences_by_run ON occurrences (run);
CREATE INDEX occurrences_to_review ON occurrences (job) WHERE review > 0;

-- The answers to recent requests that changed a job, so that one that is resumed after a crash changes nothing more.
CREATE TABLE job_requests (
    request    TEXT PRIMARY KEY,
    person     TEXT NOT NULL,
    answer     TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
