-- A running server. Its session also holds an advisory lock on the id, so a dead one shows at once.
CREATE TABLE leaderboard.nodes (
    id bigint PRIMARY KEY,
    expires_at timestamptz NOT NULL
);

-- Every commit updates its game's row where owner, epoch and version match. That is the fence.
CREATE TABLE leaderboard.games (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    owner bigint,
    epoch bigint NOT NULL DEFAULT 0,
    version bigint NOT NULL DEFAULT 0,
    hash bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 20);

INSERT INTO leaderboard.games (name) VALUES ('default');

-- Each day is partitioned again by shard. A row's header repeats its columns, under a checksum.
CREATE TABLE leaderboard.log (
    version bigint NOT NULL,
    game integer NOT NULL,
    day date NOT NULL,
    part integer NOT NULL,
    shard smallint NOT NULL,
    content bytea NOT NULL
) PARTITION BY RANGE (day);

ALTER TABLE leaderboard.log ALTER content SET STORAGE PLAIN;
CREATE INDEX ON leaderboard.log (game, version);

CREATE PUBLICATION leaderboard_log FOR TABLE leaderboard.log
    WITH (publish = 'insert', publish_via_partition_root = true);

CREATE TABLE leaderboard.idempotency_keys (
    game integer NOT NULL,
    day date NOT NULL,
    digest bytea NOT NULL,
    receipt bytea NOT NULL
) PARTITION BY RANGE (day);

CREATE INDEX ON leaderboard.idempotency_keys (digest);

-- `parts` is null until the checkpoint is published.
CREATE TABLE leaderboard.checkpoints (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    game integer NOT NULL REFERENCES leaderboard.games ON DELETE CASCADE,
    version bigint NOT NULL,
    parts integer,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX ON leaderboard.checkpoints (game);

CREATE TABLE leaderboard.checkpoint_rows (
    checkpoint bigint NOT NULL REFERENCES leaderboard.checkpoints ON DELETE CASCADE,
    part integer NOT NULL,
    shard smallint NOT NULL,
    content bytea NOT NULL,
    PRIMARY KEY (checkpoint, part)
);

ALTER TABLE leaderboard.checkpoint_rows ALTER content SET STORAGE EXTERNAL;

CREATE TABLE leaderboard.standing_boards (
    game integer NOT NULL REFERENCES leaderboard.games ON DELETE CASCADE,
    board integer NOT NULL,
    name text NOT NULL,
    version bigint NOT NULL,
    PRIMARY KEY (game, board)
);

CREATE TABLE leaderboard.standing_entries (
    game integer NOT NULL,
    board integer NOT NULL,
    position integer NOT NULL,
    rank integer NOT NULL,
    player text NOT NULL,
    score numeric NOT NULL,
    subscores bigint[] NOT NULL,
    achieved_at timestamptz NOT NULL,
    metadata json,
    PRIMARY KEY (game, board, position)
) WITH (fillfactor = 70);

CREATE VIEW leaderboard.standings AS
SELECT games.name AS game, boards.name AS board, rank, position, player, score, subscores, achieved_at,
       metadata, boards.version
FROM leaderboard.standing_entries entries
JOIN leaderboard.standing_boards boards USING (game, board)
JOIN leaderboard.games ON games.id = boards.game;
