-- The durable queue.

-- name: claim_jobs
UPDATE leaderboard.jobs SET attempts = attempts + 1, due_at = now() + make_interval(secs => $3)
WHERE id = ANY(ARRAY(
    SELECT id FROM leaderboard.jobs WHERE kind = $1 AND due_at <= now() AND subject <> ALL($4::text[])
    ORDER BY due_at LIMIT $2 FOR UPDATE SKIP LOCKED
))
RETURNING id, game, subject, payload::text, attempts

-- name: settle_jobs
-- A failure counts only if nobody has claimed the job since. With no delay, it is not tried again.
WITH done AS (DELETE FROM leaderboard.jobs WHERE id = ANY($1::bigint[]))
UPDATE leaderboard.jobs SET last_error = error, due_at = now() + make_interval(secs => delay)
FROM unnest($2::bigint[], $3::integer[], $4::text[], $5::float8[]) AS failed (id, attempts, error, delay)
WHERE jobs.id = failed.id AND jobs.attempts = failed.attempts

-- name: queue_depths
SELECT kind, count(due_at), count(*) - count(due_at) FROM leaderboard.jobs GROUP BY kind

-- name: jobs_after
SELECT id, kind, subject, CASE WHEN due_at IS NULL THEN 'failed' ELSE 'pending' END AS state,
       attempts, created_at, due_at, last_error, payload::text
FROM leaderboard.jobs
WHERE game = $1 AND id > $2 AND kind = coalesce($3, kind) AND subject = coalesce($4, subject)
  AND coalesce((due_at IS NULL) = ($5 = 'failed'), true)
ORDER BY id LIMIT $6

-- name: replay_jobs
WITH replayed AS (
    UPDATE leaderboard.jobs SET due_at = now(), attempts = 0
    WHERE game = $1 AND due_at IS NULL
      AND id = coalesce($2, id) AND kind = coalesce($3, kind) AND subject = coalesce($4, subject)
    RETURNING kind
)
SELECT array_agg(DISTINCT kind), count(*) FROM replayed
