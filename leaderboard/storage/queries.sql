-- The server's statements are in these files, by name. Advisory locks under the class 1818583396 are:
-- 1 migrations, 2 making partitions, 3 dropping them.

-- name: server_facts
SELECT current_setting('server_version_num')::integer AS version,
       current_setting('wal_level') AS wal_level,
       current_setting('fsync')::boolean AS fsync,
       current_setting('server_encoding') AS encoding,
       pg_is_in_recovery() AS standby,
       quote_ident(current_user) AS role,
       quote_ident(current_database()) AS database

-- name: lock_migrations
SELECT pg_advisory_xact_lock(1818583396, 1)

-- name: has_migrations
SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'leaderboard' AND tablename = 'migrations')

-- name: create_schema
CREATE SCHEMA IF NOT EXISTS leaderboard;
CREATE TABLE leaderboard.migrations (number integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())

-- name: last_migration
SELECT coalesce(max(number), 0) FROM leaderboard.migrations

-- name: note_migration
INSERT INTO leaderboard.migrations (number) VALUES ($1)

-- name: game_by_name
SELECT id, name FROM leaderboard.games WHERE name = $1

-- name: game_by_id
SELECT id, name FROM leaderboard.games WHERE id = $1

-- name: games_after
SELECT name, version FROM leaderboard.games WHERE name > $1 ORDER BY name LIMIT $2

-- name: delete_game
WITH live AS (DELETE FROM leaderboard.standing_entries WHERE game = $1),
     played AS (DELETE FROM leaderboard.matches WHERE game = $1),
     debts AS (DELETE FROM leaderboard.owed WHERE game = $1),
     books AS (DELETE FROM leaderboard.accounts WHERE game = $1),
     transfers AS (DELETE FROM leaderboard.ledger WHERE game = $1),
     queued AS (DELETE FROM leaderboard.jobs WHERE game = $1)
DELETE FROM leaderboard.games WHERE id = $1

-- name: game_head
SELECT version, hash FROM leaderboard.games WHERE id = $1

-- name: fence
-- `commit_jointly` has the same test, over arrays. Change both together.
WITH fence AS (
    UPDATE leaderboard.games SET version = $6, hash = $7, due_at = $9
    WHERE id = $1 AND owner = $2 AND epoch = $3 AND version = $4 AND hash = $5
    RETURNING id
)

-- name: commit_one_row
/* fence */
INSERT INTO leaderboard.log (version, game, day, part, shard, content) SELECT $6, id, $8, 0, $10, $11 FROM fence
RETURNING true

-- name: commit
/* fence */
, logged AS (
    INSERT INTO leaderboard.log (version, game, day, part, shard, content)
    SELECT $6, fence.id, $8, number - 1, shard, content
    FROM fence, unnest($10::smallint[], $11::bytea[]) WITH ORDINALITY AS buffers (shard, content, number)
), keyed AS (
    INSERT INTO leaderboard.idempotency_keys (game, day, digest, receipt)
    SELECT fence.id, $8, digest, receipt FROM fence, unnest($12::bytea[], $13::bytea[]) AS keys (digest, receipt)
)
/* riders */
SELECT EXISTS (SELECT FROM fence)

-- name: commit_jointly
-- Each game is fenced as above. One whose row is locked is left out, so that it keeps no other waiting.
-- Returns the numbers of those that went in. Hiding the arguments from the planner lets it keep one plan.
WITH unlocked AS (
    SELECT id FROM leaderboard.games WHERE id = ANY ((SELECT $1::integer[])::integer[]) FOR NO KEY UPDATE SKIP LOCKED
), fence AS (
    UPDATE leaderboard.games SET version = given.version, hash = given.hash, due_at = given.due_at
    FROM unlocked, unnest(
        (SELECT $1), (SELECT $2::bigint[]), (SELECT $3::bigint[]), (SELECT $4::bigint[]), (SELECT $5::bigint[]),
        (SELECT $6::bigint[]), (SELECT $7::bigint[]), (SELECT $8::date[]), (SELECT $9::bigint[]),
        (SELECT $10::smallint[]), (SELECT $11::bytea[])
    ) WITH ORDINALITY AS given (
        game, owner, epoch, version_before, hash_before, version, hash, day, due_at, shard, content, number
    )
    WHERE games.id = given.game AND given.game = unlocked.id
      AND games.owner = given.owner AND games.epoch = given.epoch
      AND games.version = given.version_before AND games.hash = given.hash_before
    RETURNING given.*
), logged AS (
    INSERT INTO leaderboard.log (version, game, day, part, shard, content)
    SELECT version, game, day, 0, shard, content FROM fence WHERE content IS NOT NULL
), keyed AS (
    INSERT INTO leaderboard.idempotency_keys (game, day, digest, receipt)
    SELECT game, day, digest, receipt
    FROM fence JOIN unnest((SELECT $12::bigint[]), (SELECT $13::bytea[]), (SELECT $14::bytea[]))
        AS keys (number, digest, receipt) USING (number)
)
SELECT number FROM fence

-- name: find_receipts
-- One probe for each, whatever the planner believes about a young partition. Hiding the arguments from it
-- keeps it from planning every call anew.
SELECT found.* FROM unnest((SELECT $1::integer[]), (SELECT $2::bytea[])) AS wanted (game, digest), LATERAL (
    SELECT game, digest, receipt FROM leaderboard.idempotency_keys
    WHERE digest = wanted.digest AND game = wanted.game AND day >= (SELECT $3::date) OFFSET 0
) found

-- name: begin_snapshot
-- A snapshot does not cover the catalog, so the lock keeps a day from being detached meanwhile.
LOCK TABLE ONLY leaderboard.log IN ACCESS SHARE MODE;
SET LOCAL enable_sort = off

-- name: log_after
SELECT version, part, content FROM leaderboard.log
WHERE game = $1 AND version > $2 AND day >= $3
ORDER BY version

-- name: log_before
SELECT version, part, content FROM leaderboard.log
WHERE game = $1 AND version <= $2 AND (version < $2 OR part < $3)
ORDER BY version DESC, part DESC LIMIT $4

-- name: published_checkpoints
SELECT id, parts, extract(epoch FROM now() - created_at)::float8 AS age_seconds
FROM leaderboard.checkpoints WHERE game = $1 AND parts IS NOT NULL ORDER BY id DESC

-- name: checkpoint_rows
SELECT content FROM leaderboard.checkpoint_rows WHERE checkpoint = $1 AND part >= $2 AND part < $3 ORDER BY part

-- name: begin_checkpoint
INSERT INTO leaderboard.checkpoints (game, version) VALUES ($1, $2) RETURNING id

-- name: add_checkpoint_row
-- Publishing waits for the disk, and so for these rows too.
INSERT INTO leaderboard.checkpoint_rows (checkpoint, part, shard, content)
SELECT $1, $2, $3, $4 FROM set_config('synchronous_commit', 'off', true)

-- name: publish_checkpoint
WITH fence AS (
    UPDATE leaderboard.games SET epoch = epoch WHERE id = $1 AND owner = $2 AND epoch = $3 RETURNING id
)
UPDATE leaderboard.checkpoints SET parts = $5 FROM fence
WHERE checkpoints.id = $4 AND (SELECT count(*) FROM leaderboard.checkpoint_rows WHERE checkpoint = $4) = $5
RETURNING true

-- name: drop_checkpoints
DELETE FROM leaderboard.checkpoints WHERE game = $1 AND id < $2 AND id <> $3

-- name: make_partitions
SELECT leaderboard.make_partitions($1)

-- name: lock_dropping
SELECT pg_try_advisory_lock(1818583396, 3)

-- name: partitions_until
-- Also finds one whose detaching or dropping was cut short.
SELECT to_date(right(relname, 8), 'YYYYMMDD') AS day,
       CASE WHEN inhrelid IS NOT NULL THEN format(
           'ALTER TABLE leaderboard.%I DETACH PARTITION leaderboard.%I %s',
           $1::text, relname, CASE WHEN inhdetachpending THEN 'FINALIZE' ELSE 'CONCURRENTLY' END
       ) END AS detach,
       format('DROP TABLE leaderboard.%I', relname) AS drop
FROM pg_class LEFT JOIN pg_inherits ON inhrelid = pg_class.oid
WHERE relnamespace = 'leaderboard'::regnamespace AND relname ~ ('^' || $1 || '_[0-9]{8}$')
  AND right(relname, 8) <= to_char($2::date, 'YYYYMMDD')
ORDER BY relname

-- name: games_needing_day
-- Until a game has two checkpoints, its fallback is the whole log.
SELECT id FROM leaderboard.games WHERE EXISTS (
    SELECT FROM leaderboard.log WHERE day = $1 AND game = games.id AND version > coalesce((
        SELECT version FROM leaderboard.checkpoints WHERE game = games.id AND parts IS NOT NULL
        ORDER BY id DESC OFFSET 1 LIMIT 1
    ), 0)
)

-- name: standing_boards
SELECT board FROM leaderboard.standing_boards WHERE game = $1

-- name: write_standings
-- A board with no name was dropped. Rows from a board's `kept` on are removed.
WITH owned AS (
    SELECT id FROM leaderboard.games WHERE id = $1 AND owner = $2 AND epoch = $3
), boards AS (
    SELECT given.* FROM owned, unnest($5::integer[], $6::text[], $7::integer[], $8::integer[])
        AS given (board, name, period, kept)
), dropped AS (
    DELETE FROM leaderboard.standing_boards old USING boards
    WHERE old.game = $1 AND old.board = boards.board AND boards.name IS NULL
), named AS (
    INSERT INTO leaderboard.standing_boards (game, board, name, period, version)
    SELECT $1, board, name, period, $4 FROM boards WHERE name IS NOT NULL
    ON CONFLICT (game, board) DO UPDATE SET name = excluded.name, version = excluded.version
), trimmed AS (
    DELETE FROM leaderboard.standing_entries WHERE ctid = ANY(ARRAY(
        SELECT beyond.ctid FROM boards, LATERAL (
            SELECT ctid FROM leaderboard.standing_entries
            WHERE game = $1 AND board = boards.board AND position > boards.kept OFFSET 0
        ) beyond
    ))
)
INSERT INTO leaderboard.standing_entries AS old
SELECT $1, board, position, rank, player, score::numeric, subscores::bigint[], achieved_at, metadata::json
FROM owned, unnest(
    $9::integer[], $10::integer[], $11::integer[], $12::text[], $13::text[], $14::text[], $15::timestamptz[], $16::text[]
) AS given (board, position, rank, player, score, subscores, achieved_at, metadata)
ON CONFLICT (game, board, position) DO UPDATE
SET (rank, player, score, subscores, achieved_at, metadata) = (
    excluded.rank, excluded.player, excluded.score, excluded.subscores, excluded.achieved_at, excluded.metadata
)
WHERE (old.rank, old.player, old.score, old.subscores, old.achieved_at, old.metadata::text) IS DISTINCT FROM (
    excluded.rank, excluded.player, excluded.score, excluded.subscores, excluded.achieved_at, excluded.metadata::text
)
