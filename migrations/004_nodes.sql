-- `url` is where other nodes forward writes. `lags` has the versions by which its views trailed at its last renewal.
ALTER TABLE leaderboard.nodes
    ADD url text,
    ADD role text NOT NULL DEFAULT 'auto',
    ADD takes_games boolean NOT NULL DEFAULT false,
    ADD lags jsonb NOT NULL DEFAULT '{}';

-- Only a node's own session holds its lock, so getting a share of it means that the session is gone.
CREATE VIEW leaderboard.live_nodes AS
SELECT * FROM leaderboard.nodes WHERE expires_at > now() AND NOT pg_try_advisory_xact_lock_shared(id);

-- The nodes that a game can be given to, and how many each has.
CREATE VIEW leaderboard.heirs AS
SELECT id, url, (SELECT count(*) FROM leaderboard.games WHERE owner = live_nodes.id) AS games
FROM leaderboard.live_nodes WHERE takes_games AND url IS NOT NULL;

CREATE INDEX ON leaderboard.games (owner);
