-- When a period or a window next needs the game to have an owner, in Unix milliseconds, or 0.
ALTER TABLE leaderboard.games ADD due_at bigint NOT NULL DEFAULT 0;

-- A game's ids have no gaps and are given under its fence, so reading after one never skips another.
CREATE TABLE leaderboard.events (
    game integer NOT NULL REFERENCES leaderboard.games ON DELETE CASCADE,
    id bigint NOT NULL,
    type text NOT NULL,
    created_at timestamptz NOT NULL,
    data json NOT NULL,
    PRIMARY KEY (game, id)
);

-- Periods that have left memory. A doomed one waits for its entries to be deleted, a slice at a time.
CREATE TABLE leaderboard.periods (
    game integer NOT NULL REFERENCES leaderboard.games ON DELETE CASCADE,
    board integer NOT NULL,
    series integer NOT NULL,
    number integer NOT NULL,
    state text NOT NULL DEFAULT 'archiving' CHECK (state IN ('archiving', 'closed', 'doomed')),
    name text NOT NULL,
    starts_at bigint NOT NULL,
    ends_at bigint NOT NULL,
    rules bytea NOT NULL,
    total integer NOT NULL,
    PRIMARY KEY (game, board)
);

CREATE INDEX ON leaderboard.periods (game, series, number);
CREATE INDEX ON leaderboard.periods (game) WHERE state <> 'closed';

-- An entry has a row for the whole board, whose `grouping` is empty, and one for each segment and league.
-- `entry` is what the server reads back, and `place` sorts as the board does.
CREATE TABLE leaderboard.period_entries (
    achieved_at timestamptz NOT NULL,
    game integer NOT NULL,
    board integer NOT NULL,
    position integer NOT NULL,
    rank integer NOT NULL,
    total integer NOT NULL,
    "grouping" bytea NOT NULL,
    place bytea NOT NULL,
    entry bytea NOT NULL,
    player text COLLATE "C" NOT NULL,
    score text NOT NULL,
    subscores text NOT NULL,
    metadata text,
    PRIMARY KEY (game, board, "grouping", position)
);

CREATE INDEX ON leaderboard.period_entries (game, board, "grouping", place);
CREATE INDEX ON leaderboard.period_entries (game, board, player);

-- Only so that `standings` can leave them out. The server has them from the log.
CREATE TABLE leaderboard.hidden_players (
    game integer NOT NULL REFERENCES leaderboard.games ON DELETE CASCADE,
    player text COLLATE "C" NOT NULL,
    PRIMARY KEY (game, player)
);

ALTER TABLE leaderboard.standing_boards ADD period integer NOT NULL DEFAULT 1;

DROP VIEW leaderboard.standings;

CREATE VIEW leaderboard.standings AS
SELECT games.name AS game, boards.name AS board, period, false AS closed, rank, position,
       player COLLATE "C" AS player, score, subscores, achieved_at, metadata, boards.version
FROM leaderboard.standing_entries entries
JOIN leaderboard.standing_boards boards USING (game, board)
JOIN leaderboard.games ON games.id = boards.game
UNION ALL
SELECT games.name, periods.name, number, true, rank, position + 1,
       player, score::numeric, subscores::bigint[], achieved_at, metadata::json, NULL
FROM leaderboard.period_entries entries
JOIN leaderboard.periods USING (game, board)
JOIN leaderboard.games ON games.id = periods.game
WHERE "grouping" = '' AND state = 'closed' AND NOT EXISTS (
    SELECT FROM leaderboard.hidden_players hidden WHERE hidden.game = entries.game AND hidden.player = entries.player
);
