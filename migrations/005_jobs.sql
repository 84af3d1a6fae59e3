-- The durable queue. A job is deleted when done. Claiming it moves `due_at` on, so a dead worker's jobs come back.
-- `due_at` is null once it has run out of tries. `subject` says what it belongs to, such as a webhook.
CREATE TABLE leaderboard.jobs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    game integer NOT NULL,
    kind text NOT NULL,
    subject text NOT NULL DEFAULT '',
    payload json NOT NULL,
    attempts integer NOT NULL DEFAULT 0,
    created_at timestamptz NOT NULL DEFAULT now(),
    due_at timestamptz DEFAULT now(),
    last_error text
);

CREATE INDEX ON leaderboard.jobs (kind, due_at);
CREATE INDEX ON leaderboard.jobs (game, id);
