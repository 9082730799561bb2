-- What banto has done on its social accounts, or is about to. A row is written before the request is sent.
CREATE TABLE deeds (
    -- The key of the tool call that asked for it.
    id         TEXT PRIMARY KEY,
    provider   TEXT NOT NULL,
    kind       TEXT NOT NULL,
    -- The post that is replied to, liked or reposted.
    target     TEXT,
    quoted     TEXT,
    -- Empty unless anyone may read it.
    body       TEXT NOT NULL,
    -- All that it takes to send it, until it is done or dropped.
    action     TEXT,
    stage      TEXT NOT NULL,
    -- A run of its own has taken it over from the tool call.
    has_run    BIGINT NOT NULL,
    -- The idempotency key.
    token      TEXT NOT NULL,
    -- The day whose cap it counts towards.
    day        TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    -- When it was first sent.
    sent_at    BIGINT,
    post       TEXT,
    url        TEXT
);
CREATE UNIQUE INDEX deeds_by_target ON deeds (provider, target, kind);
CREATE UNIQUE INDEX deeds_by_quoted ON deeds (provider, quoted);
CREATE INDEX deeds_by_day ON deeds (provider, day);

-- OAuth 2 tokens that have replaced those in the settings.
CREATE TABLE oauth_tokens (
    origin        TEXT PRIMARY KEY,
    access_token  TEXT NOT NULL,
    refresh_token TEXT NOT NULL,
    -- Until then, a process is refreshing them.
    busy_until    BIGINT NOT NULL
);
