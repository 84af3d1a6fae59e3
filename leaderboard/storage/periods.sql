-- Closed periods, events and history.

-- name: riders
-- What must be atomic with a commit's records. It goes where `commit` says so.
, told AS (
    INSERT INTO leaderboard.events (game, id, type, created_at, data)
    SELECT fence.id, number + (SELECT coalesce(max(id), 0) FROM leaderboard.events WHERE game = $1), type, $14, data::json
    FROM fence, unnest($15::text[], $16::text[]) WITH ORDINALITY AS given (type, data, number)
), doomed AS (
    SELECT board FROM fence, unnest($18::integer[], $19::integer[]) AS given (series, last_number)
    JOIN leaderboard.periods ON periods.game = $1 AND periods.series = given.series AND number <= last_number
), moved AS (
    UPDATE leaderboard.periods
    SET state = CASE WHEN board IN (SELECT board FROM doomed) OR state = 'doomed' THEN 'doomed' ELSE 'closed' END
    FROM fence WHERE game = $1 AND board = ANY($17::integer[] || ARRAY(SELECT board FROM doomed))
), erased AS (
    DELETE FROM leaderboard.period_entries WHERE ctid = ANY(ARRAY(
        SELECT found.ctid
        FROM fence, unnest($20::integer[], $21::text[], $22::bytea[]) AS given (board, player, id)
        JOIN leaderboard.periods ON periods.game = $1 AND given.board IN (0, periods.board), LATERAL (
            SELECT ctid FROM leaderboard.period_entries
            WHERE game = $1 AND board = periods.board AND player = given.player
              AND substring(entry FROM 20 FOR length(given.id)) = given.id
            OFFSET 0
        ) found
    ))
), hid AS (
    INSERT INTO leaderboard.hidden_players SELECT fence.id, unnest($23::text[]) FROM fence ON CONFLICT DO NOTHING
), unhid AS (
    DELETE FROM leaderboard.hidden_players USING fence WHERE game = $1 AND player = ANY($24::text[])
), queued AS (
    INSERT INTO leaderboard.jobs (game, kind, subject, payload)
    SELECT fence.id, kind, subject, payload::json
    FROM fence, unnest($25::text[], $26::text[], $27::text[]) AS given (kind, subject, payload)
), ended AS (
    UPDATE leaderboard.matches SET state = ending, scores = NULL, report = ($29::text[])[array_position($28::bytea[], matches.id)]::json
    FROM fence WHERE game = $1 AND matches.id = ANY($28::bytea[])
)

-- name: games_due
SELECT id FROM leaderboard.games WHERE due_at BETWEEN 1 AND $1 AND NOT EXISTS (
    SELECT FROM leaderboard.nodes WHERE nodes.id = games.owner AND expires_at > now() AND nodes.id <> $2
)

-- name: events_after
SELECT id, type, created_at, data::text FROM leaderboard.events WHERE game = $1 AND id > $2 ORDER BY id LIMIT $3

-- name: begin_archive
-- Also says how far an earlier try got.
WITH begun AS (
    INSERT INTO leaderboard.periods (game, board, series, number, name, starts_at, ends_at, rules, total)
    SELECT id, $4, $5, $6, $7, $8, $9, $10, $11 FROM leaderboard.games WHERE id = $1 AND owner = $2 AND epoch = $3
    ON CONFLICT DO NOTHING
)
SELECT "grouping", position FROM leaderboard.period_entries WHERE game = $1 AND board = $4
ORDER BY "grouping" DESC, position DESC LIMIT 1

-- name: hold_period
-- Deleting the period waits for this lock, and then sees the rows that were written under it.
SELECT true FROM leaderboard.periods JOIN leaderboard.games ON games.id = game
WHERE game = $1 AND owner = $2 AND epoch = $3 AND board = $4 FOR KEY SHARE OF periods

-- name: doomed_periods
-- One that is being archived but is not in memory belongs to a board that was deleted meanwhile.
-- Rewards are paid from the rows, so those stay until then.
SELECT board FROM leaderboard.periods WHERE game = $1 AND state <> 'closed' AND board <> ALL($2::integer[])
AND NOT EXISTS (SELECT FROM leaderboard.jobs WHERE game = $1 AND kind = 'reward' AND subject = board::text)

-- name: delete_period_entries
WITH deleted AS (
    DELETE FROM leaderboard.period_entries WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM leaderboard.period_entries WHERE game = $1 AND board = $4 LIMIT $5
    )) AND EXISTS (SELECT FROM leaderboard.games WHERE id = $1 AND owner = $2 AND epoch = $3)
    RETURNING true
)
SELECT count(*) FROM deleted

-- name: delete_period
DELETE FROM leaderboard.periods WHERE game = $1 AND board = $4
AND EXISTS (SELECT FROM leaderboard.games WHERE id = $1 AND owner = $2 AND epoch = $3)

-- name: closed_periods
-- The view says which are still being archived. It can hear of a close before this connection sees it.
SELECT board, number, starts_at, ends_at, rules, total FROM leaderboard.periods
WHERE game = $1 AND series = $2 AND number <= $3 AND state <> 'doomed' ORDER BY number DESC LIMIT $4

-- name: period_numbers
SELECT board, number FROM leaderboard.periods
WHERE game = $1 AND series = $2 AND board = ANY($3::integer[]) AND state <> 'doomed'

-- name: archived_from_position
SELECT position, rank, total, entry FROM leaderboard.period_entries
WHERE game = $1 AND board = $2 AND "grouping" = $3 AND position >= $4 ORDER BY position LIMIT $5

-- name: archived_last
SELECT position, rank, total, entry FROM leaderboard.period_entries
WHERE game = $1 AND board = $2 AND "grouping" = $3 ORDER BY position DESC LIMIT 1

-- name: archived_from_place
SELECT position, rank, total, entry FROM leaderboard.period_entries
WHERE game = $1 AND board = $2 AND "grouping" = $3 AND place >= $4 ORDER BY place LIMIT 1

-- name: archived_players
-- The subquery keeps the planner to the index of players, whatever it believes about a fresh period.
SELECT position, rank, total, entry FROM unnest($4::text[]) AS wanted (player), LATERAL (
    SELECT * FROM leaderboard.period_entries WHERE game = $1 AND board = $2 AND player = wanted.player OFFSET 0
) found
WHERE "grouping" = $3

-- name: rows_naming_player
SELECT version, part, content FROM leaderboard.log
WHERE game = $1 AND shard IN ($2, 64) AND version <= $4 AND (version < $4 OR part <= $5) AND position($3 IN content) > 0
ORDER BY version DESC, part DESC LIMIT $6
