-- The engine, model and folder that a conversation has picked, as JSON. Its threads have them too, until they pick their own.
CREATE TABLE picks (
    conversation TEXT PRIMARY KEY,
    body         TEXT NOT NULL
);
ALTER TABLE runs ADD COLUMN picks TEXT;

-- A question that offers choices has them as a JSON list, and is answered in words.
ALTER TABLE approvals ADD COLUMN choices TEXT;
ALTER TABLE approvals ADD COLUMN chosen TEXT;
