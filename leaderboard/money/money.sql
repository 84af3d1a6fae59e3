-- name: transfer
SELECT leaderboard.confirmed(replayed), wallet_balance, pot FROM leaderboard.transfer($1, $2, $3, $4, $5, $6, $7, $8)

-- name: wallet_balances
SELECT leaderboard.balances($1, 'wallet', $2)

-- name: wallet_transfers
SELECT entry.*, wallet.currency, CASE WHEN other.kind = 'pot' THEN other.owner END AS match
FROM leaderboard.accounts wallet, LATERAL (
    SELECT * FROM leaderboard.ledger WHERE account = wallet.id AND id < $3 ORDER BY id DESC LIMIT $4
) entry JOIN leaderboard.accounts other ON other.id = entry.counterpart
WHERE (wallet.game, wallet.kind, wallet.owner) = ($1, 'wallet', $2)
ORDER BY entry.id DESC LIMIT $4

-- name: pay_match
SELECT leaderboard.pay_match($1, $2)

-- name: pay_rewards
SELECT leaderboard.pay_rewards($1)

-- name: forget_wallets
SELECT leaderboard.forget_wallets($1, $2, $3)

-- name: audit
-- One statement, so that it sees one moment while money goes on moving.
WITH books AS MATERIALIZED (
    SELECT * FROM leaderboard.accounts WHERE game = $1
), transfers AS MATERIALIZED (
    SELECT account, counterpart, amount, balance, sum(amount) OVER (PARTITION BY account ORDER BY id) AS running
    FROM leaderboard.ledger WHERE game = $1
), entries AS (
    SELECT id, sum(change) AS total, count(*) FILTER (WHERE is_own) AS transfers, bool_or(is_off) AS is_off
    FROM transfers, LATERAL (
        VALUES (account, amount, true, balance <> running OR running < 0), (counterpart, -amount, false, false)
    ) AS sides (id, change, is_own, is_off)
    GROUP BY id
), debts AS (
    SELECT match AS owner, currency, sum(amount) AS owed FROM leaderboard.owed WHERE game = $1 GROUP BY 1, 2
), checked AS (
    SELECT books.id, kind, books.currency, balance, transfers, CASE
        WHEN books.id IS NULL THEN 'is in the ledger, but does not exist'
        WHEN balance <> coalesce(total, 0) THEN format('holds %s, but its entries come to %s', balance, coalesce(total, 0))
        WHEN is_off THEN 'has entries that do not follow from each other'
        WHEN balance < 0 AND kind NOT IN ('outside', 'rewards') THEN 'is overdrawn'
        WHEN kind = 'erased' AND balance <> 0 THEN 'was erased, but holds money'
        WHEN ending IS NOT NULL AND balance <> coalesce(owed, 0) THEN 'is the pot of an ended match, and not what that owes'
    END AS fault, entries.id AS entries_id
    FROM books FULL JOIN entries ON entries.id = books.id
    LEFT JOIN leaderboard.matches ON kind = 'pot' AND (matches.game, matches.id) = ($1, books.owner)
    LEFT JOIN debts ON kind = 'pot' AND (debts.owner, debts.currency) = (books.owner, books.currency)
)
SELECT currency,
       coalesce(-sum(balance) FILTER (WHERE kind = 'outside'), 0) AS credited,
       coalesce(-sum(balance) FILTER (WHERE kind = 'rewards'), 0) AS rewarded,
       coalesce(sum(balance) FILTER (WHERE kind = 'wallet'), 0) AS wallets,
       coalesce(sum(balance) FILTER (WHERE kind = 'pot'), 0) AS pots,
       coalesce(sum(balance) FILTER (WHERE kind = 'rake'), 0) AS rake,
       coalesce(sum(transfers), 0) AS transfers,
       (array_agg(format('Account %s %s.', coalesce(id, entries_id), fault)) FILTER (WHERE fault IS NOT NULL))[:$2] AS faults
FROM checked GROUP BY currency ORDER BY currency
