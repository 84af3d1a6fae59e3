-- Matches and money. Each write is one function call, and so one statement: a frozen node holds no lock.
-- Locks are taken in this order: idempotency key, transfer id, match, wallets by owner and currency, the house.
-- Ids are bytes, because text cannot hold NUL.

-- A currency's balances add up to zero. Money enters from `outside` and `rewards`, which go negative. Those and
-- `rake` are the house, and are split into stripes so that transfers do not queue on one row.
CREATE TABLE leaderboard.accounts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    game integer NOT NULL,
    kind text COLLATE "C" NOT NULL,
    owner bytea NOT NULL,  -- a player, a match, a stripe, or the pseudonym of an `erased` wallet
    currency bytea NOT NULL,
    balance numeric NOT NULL CHECK (balance >= 0 OR kind IN ('outside', 'rewards')),
    UNIQUE (game, kind, owner, currency)
) WITH (fillfactor = 70);

-- A row is both entries of a transfer: `account` gains `amount`, and `counterpart` loses it.
CREATE TABLE leaderboard.ledger (
    id bigint GENERATED ALWAYS AS IDENTITY,
    account bigint NOT NULL,
    counterpart bigint NOT NULL,
    amount bigint NOT NULL CHECK (amount <> 0),
    created_at timestamptz NOT NULL DEFAULT now(),
    game integer NOT NULL,
    balance numeric NOT NULL,  -- of `account`, afterwards
    kind text NOT NULL,
    transfer_id bytea,  -- the server's own start with the byte 255, which UTF-8 never has
    board text,
    period integer,
    PRIMARY KEY (account, id),
    UNIQUE (game, transfer_id)
);

CREATE INDEX ON leaderboard.ledger (counterpart) WHERE kind IN ('buy_in', 'cash_out');

-- No index covers what a snapshot or a renewal changes, so those stay within their page.
CREATE TABLE leaderboard.matches (
    token bigint NOT NULL,
    sequence bigint NOT NULL DEFAULT 0,
    expires_at timestamptz NOT NULL,
    ttl_seconds float8 NOT NULL,
    game integer NOT NULL,
    id bytea NOT NULL,
    state text NOT NULL DEFAULT 'active',
    node bytea NOT NULL,
    address bytea NOT NULL,
    snapshot bytea,
    ending text,  -- the state that follows `finishing`
    fingerprint bytea,  -- of the request that ended it
    scores bytea,  -- until they are posted
    report json,
    PRIMARY KEY (game, id)
) WITH (fillfactor = 50);

CREATE INDEX ON leaderboard.matches (state, game, id) WHERE state <> 'finished';

-- What an ended match's pot has yet to pay. The rake has no player.
CREATE TABLE leaderboard.owed (
    game integer NOT NULL,
    match bytea NOT NULL,
    player bytea,
    currency bytea NOT NULL,
    amount bigint NOT NULL CHECK (amount > 0)
);

CREATE INDEX ON leaderboard.owed (game, match);

CREATE FUNCTION leaderboard.refuse(status integer, code text, detail text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE '% %', code, detail USING ERRCODE = 'LB' || status;
END $$;

-- A node goes on knowing a deleted game until its next renewal. A foreign key would lock the row that commits update.
CREATE FUNCTION leaderboard.require_game(the_game integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM leaderboard.games WHERE id = the_game) THEN
        PERFORM leaderboard.refuse(404, 'game_not_found', 'game: It has been deleted.');
    END IF;
END $$;

-- Idempotency keys

-- A receipt is a fingerprint of 16 bytes, a time of 8 with the lowest first, and a note.
CREATE TYPE leaderboard.attempt AS (digest bytea, receipt bytea, day date, oldest_day date, oldest_time bigint);

-- The note of an earlier attempt, or null.
CREATE FUNCTION leaderboard.recall(the_game integer, attempt leaderboard.attempt) RETURNS bytea
LANGUAGE plpgsql STRICT SET search_path = leaderboard AS $$
DECLARE
    earlier bytea;
BEGIN
    PERFORM pg_advisory_xact_lock(1818583397, hashtext(attempt.digest::text));
    SELECT receipt INTO earlier FROM idempotency_keys
    WHERE digest = attempt.digest AND game = the_game AND day >= attempt.oldest_day AND attempt.oldest_time < (
        SELECT sum(get_byte(receipt, 16 + place)::bigint << 8 * place) FROM generate_series(0, 7) place
    );
    IF substring(earlier FOR 16) <> substring(attempt.receipt FOR 16) THEN
        PERFORM refuse(
            422, 'idempotency_key_reused', 'Idempotency-Key: It was used with another path or body. Send a new key.'
        );
    END IF;
    RETURN substring(earlier FROM 25);
END $$;

CREATE FUNCTION leaderboard.remember(the_game integer, attempt leaderboard.attempt, note bytea DEFAULT '') RETURNS void
LANGUAGE plpgsql STRICT AS $$
BEGIN
    INSERT INTO leaderboard.idempotency_keys VALUES (the_game, attempt.day, attempt.digest, attempt.receipt || note);
END $$;

-- The ledger

CREATE FUNCTION leaderboard.stripe() RETURNS bytea LANGUAGE sql RETURN int4send(pg_backend_pid() % 16);

CREATE FUNCTION leaderboard.adjust(the_game integer, the_kind text, the_owner bytea, the_currency bytea, change numeric)
RETURNS leaderboard.accounts LANGUAGE plpgsql SET search_path = leaderboard AS $$
DECLARE
    account accounts;
BEGIN
    IF change > 0 OR the_kind IN ('outside', 'rewards') THEN
        INSERT INTO accounts (game, kind, owner, currency, balance)
        VALUES (the_game, the_kind, the_owner, the_currency, change)
        ON CONFLICT (game, kind, owner, currency) DO UPDATE SET balance = accounts.balance + change
        RETURNING * INTO account;
    ELSE
        UPDATE accounts SET balance = balance + change
        WHERE (game, kind, owner, currency) = (the_game, the_kind, the_owner, the_currency) AND balance >= -change
        RETURNING * INTO account;
        IF NOT FOUND THEN
            PERFORM refuse(409, 'insufficient_funds', format('amount: The %s holds less than that.', the_kind));
        END IF;
    END IF;
    RETURN account;
END $$;

-- Whether a transfer id has been used, for this very transfer. A null match stands for the outside.
CREATE FUNCTION leaderboard.was_transferred(
    the_game integer, the_id bytea, the_player bytea, the_match bytea, the_currency bytea, the_amount bigint
) RETURNS boolean LANGUAGE plpgsql SET search_path = leaderboard AS $$
DECLARE
    is_same boolean;
BEGIN
    PERFORM pg_advisory_xact_lock(1818583398, hashtext(the_id::text));
    SELECT (wallet.owner, wallet.currency, amount, CASE WHEN other.kind = 'pot' THEN other.owner END)
           IS NOT DISTINCT FROM (the_player, the_currency, the_amount, the_match)
    INTO is_same
    FROM ledger JOIN accounts wallet ON wallet.id = account JOIN accounts other ON other.id = counterpart
    WHERE ledger.game = the_game AND transfer_id = the_id;
    IF NOT is_same THEN
        PERFORM refuse(409, 'transfer_id_reused', 'transfer_id: It was used for another transfer. Send a new one.');
    END IF;
    RETURN is_same IS NOT NULL;
END $$;

-- Moves money into a wallet, from a match's pot or from the outside. True if that had been done before.
CREATE FUNCTION leaderboard.transfer(
    the_game integer, attempt leaderboard.attempt, the_id bytea, the_player bytea, the_currency bytea, the_amount bigint,
    the_match bytea, the_token bigint, OUT replayed boolean, OUT wallet_balance numeric, OUT pot json
) LANGUAGE plpgsql SET search_path = leaderboard AS $$
DECLARE
    wallet accounts;
    other accounts;
BEGIN
    PERFORM require_game(the_game);
    replayed := recall(the_game, attempt) IS NOT NULL;
    IF NOT replayed THEN
        PERFORM remember(the_game, attempt);
        replayed := was_transferred(the_game, the_id, the_player, the_match, the_currency, the_amount);
    END IF;
    IF replayed THEN
        SELECT * INTO wallet FROM accounts
        WHERE (game, kind, owner, currency) = (the_game, 'wallet', the_player, the_currency);
    ELSE
        PERFORM hold_match(the_game, the_match, the_token);
        wallet := adjust(the_game, 'wallet', the_player, the_currency, the_amount);
        other := adjust(
            the_game, CASE WHEN the_match IS NULL THEN 'outside' ELSE 'pot' END, coalesce(the_match, stripe()),
            the_currency, -the_amount
        );
        IF (CASE WHEN the_amount > 0 THEN wallet.balance WHEN other.kind = 'pot' THEN other.balance END)
           > 9223372036854775807 THEN
            PERFORM refuse(409, 'balance_overflow', 'amount: The balance would not fit in 64 bits.');
        END IF;
        INSERT INTO ledger (game, account, counterpart, amount, balance, transfer_id, kind)
        VALUES (
            the_game, wallet.id, other.id, the_amount, wallet.balance, the_id,
            CASE WHEN the_match IS NULL THEN 'transfer' WHEN the_amount < 0 THEN 'buy_in' ELSE 'cash_out' END
        );
    END IF;
    wallet_balance := coalesce(wallet.balance, 0);
    pot := balances(the_game, 'pot', the_match);
END $$;

-- By currency, in hexadecimal.
CREATE FUNCTION leaderboard.balances(the_game integer, the_kind text, the_owner bytea) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT coalesce(json_object_agg(encode(currency, 'hex'), balance ORDER BY currency), '{}')
        FROM leaderboard.accounts
        WHERE (game, kind, owner) = (the_game, the_kind, the_owner) AND (balance > 0 OR kind = 'wallet')
    );
END $$;

-- Deleting what is owed and paying it are one transaction, so it is paid once.
CREATE FUNCTION leaderboard.pay_match(the_game integer, the_match bytea) RETURNS void
LANGUAGE plpgsql SET search_path = leaderboard AS $$
DECLARE
    the_state text;
    debt owed;
    payee accounts;
    pot accounts;
BEGIN
    SELECT state INTO the_state FROM matches
    WHERE (game, id) = (the_game, the_match) AND state IN ('finished', 'voided') FOR UPDATE;
    FOR debt IN
        WITH paid AS (DELETE FROM owed WHERE (game, match) = (the_game, the_match) AND the_state IS NOT NULL RETURNING *)
        SELECT * FROM paid ORDER BY player NULLS LAST, currency
    LOOP
        payee := adjust(
            the_game, CASE WHEN debt.player IS NULL THEN 'rake' ELSE 'wallet' END, coalesce(debt.player, stripe()),
            debt.currency, debt.amount
        );
        pot := adjust(the_game, 'pot', the_match, debt.currency, -debt.amount);
        INSERT INTO ledger (game, account, counterpart, amount, balance, kind)
        VALUES (
            the_game, payee.id, pot.id, debt.amount, payee.balance,
            CASE WHEN debt.player IS NULL THEN 'rake' WHEN the_state = 'voided' THEN 'refund' ELSE 'payout' END
        );
    END LOOP;
END $$;

-- Pays the places of a closed period that a job lists, and deletes the job with it.
CREATE FUNCTION leaderboard.pay_rewards(the_job bigint) RETURNS void
LANGUAGE plpgsql SET search_path = leaderboard SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    job jobs;
    closed periods;
BEGIN
    DELETE FROM jobs WHERE id = the_job RETURNING * INTO job;
    SELECT * INTO closed FROM periods WHERE game = job.game AND board = job.subject::integer;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    WITH winners AS MATERIALIZED (
        SELECT substring(entry FROM 20 FOR get_byte(entry, 1) + 256 * get_byte(entry, 2)) AS player, currency, amount
        FROM (
            SELECT decode(span->>0, 'base64') AS league, (span->>1)::integer AS start, (span->>2)::integer AS stop,
                   decode(span->>3, 'base64') AS currency, (span->>4)::bigint AS amount
            FROM jsonb_array_elements(job.payload::jsonb) span OFFSET 0
        ) spans, LATERAL (
            SELECT entry FROM period_entries
            WHERE (game, board, "grouping") = (job.game, closed.board, league) AND position >= start AND position < stop
            OFFSET 0
        ) placed
    ), credited AS (
        INSERT INTO accounts (game, kind, owner, currency, balance)
        SELECT job.game, 'wallet', player, currency, amount FROM winners ORDER BY player
        ON CONFLICT (game, kind, owner, currency) DO UPDATE SET balance = accounts.balance + excluded.balance
        RETURNING id, owner, balance
    ), paid AS MATERIALIZED (
        -- A full join can be neither a nested loop nor begun before every wallet is locked.
        SELECT * FROM winners FULL JOIN credited ON owner = player
    ), house AS MATERIALIZED (
        SELECT currency, (SELECT id FROM adjust(job.game, 'rewards', stripe(), currency, -total))
        FROM (SELECT currency, sum(amount) AS total FROM paid GROUP BY currency ORDER BY currency) totals
    )
    INSERT INTO ledger (game, account, counterpart, amount, balance, kind, transfer_id, board, period)
    SELECT job.game, paid.id, house.id, amount, balance, 'reward',
           '\xff'::bytea || int4send(closed.board) || int8send(paid.id), closed.name, closed.number
    FROM paid JOIN house USING (currency);
END $$;

-- Gives a player's empty wallets to a pseudonym. True if there were any.
CREATE FUNCTION leaderboard.forget_wallets(the_game integer, the_player bytea, as_text text) RETURNS boolean
LANGUAGE plpgsql SET search_path = leaderboard AS $$
DECLARE
    wallets bigint[] := ARRAY(
        SELECT id FROM accounts WHERE (game, kind, owner) = (the_game, 'wallet', the_player) ORDER BY currency FOR UPDATE
    );
    pseudonym bytea := uuid_send(gen_random_uuid());
    reason text := CASE
        WHEN EXISTS (SELECT FROM accounts WHERE (game, kind, owner) = (the_game, 'wallet', the_player) AND balance > 0)
        THEN 'Their wallet holds money. Debit it first.'
        WHEN EXISTS (
            SELECT FROM ledger JOIN accounts pot ON pot.id = counterpart
            JOIN matches ON (matches.game, matches.id) = (the_game, pot.owner)
            WHERE account = ANY(wallets) AND ledger.kind = 'buy_in' AND state IN ('active', 'finishing')
        ) THEN 'They have bought into a match. Finish or void it first.'
        WHEN EXISTS (SELECT FROM owed WHERE game = the_game AND player = the_player) OR EXISTS (
            SELECT FROM jobs WHERE game = the_game AND kind = 'reward' AND EXISTS (
                SELECT FROM period_entries
                WHERE game = the_game AND player = as_text
                  AND board = CASE WHEN jobs.kind = 'reward' THEN subject::integer END
            )
        ) THEN 'A match or a period of theirs is being paid out. Try again after that.'
    END;
BEGIN
    IF reason IS NOT NULL THEN
        PERFORM refuse(409, 'holds_money', 'player: ' || reason);
    END IF;
    UPDATE accounts SET kind = 'erased', owner = pseudonym WHERE id = ANY(wallets);
    RETURN FOUND;
END $$;

-- Matches

CREATE VIEW leaderboard.shown_matches AS
SELECT game, id, node, address, sequence, expires_at, leaderboard.balances(game, 'pot', id) AS pot,
       state AS stored_state,
       CASE WHEN state = 'active' AND expires_at <= now() THEN 'expired' ELSE state END AS state
FROM leaderboard.matches;

-- Locks an active match for the holder of its token.
CREATE FUNCTION leaderboard.hold_match(the_game integer, the_match bytea, the_token bigint) RETURNS leaderboard.matches
LANGUAGE plpgsql STRICT SET search_path = leaderboard AS $$
DECLARE
    held matches;
BEGIN
    SELECT * INTO held FROM matches WHERE (game, id) = (the_game, the_match) FOR UPDATE;
    IF NOT FOUND THEN
        PERFORM refuse(404, 'match_not_found', 'match: There is no such match. Claim it first.');
    ELSIF held.token <> the_token THEN
        PERFORM refuse(409, 'stale_token', 'token: It is not that of the latest claim. Stop running this match.');
    ELSIF held.state <> 'active' THEN
        PERFORM refuse(409, 'match_over', format('match: It is %s.', held.state));
    END IF;
    RETURN held;
END $$;

-- A replay gets the token that it got before, never a later holder's.
CREATE FUNCTION leaderboard.claim_match(
    the_game integer, attempt leaderboard.attempt, the_match bytea, the_node bytea, the_address bytea, seconds float8,
    OUT replayed boolean, OUT held leaderboard.matches, OUT pot json
) LANGUAGE plpgsql SET search_path = leaderboard AS $$
DECLARE
    note bytea := recall(the_game, attempt);
BEGIN
    PERFORM require_game(the_game);
    replayed := note IS NOT NULL;
    IF NOT replayed THEN
        INSERT INTO matches (game, id, token, node, address, ttl_seconds, expires_at)
        VALUES (the_game, the_match, 1, the_node, the_address, seconds, clock_timestamp() + seconds * interval '1 s')
        ON CONFLICT (game, id) DO UPDATE
        SET token = matches.token + 1, node = the_node, address = the_address, ttl_seconds = seconds,
            expires_at = clock_timestamp() + seconds * interval '1 s'
        WHERE matches.state = 'active' AND (matches.node = the_node OR matches.expires_at <= clock_timestamp())
        RETURNING * INTO held;
    END IF;
    IF held.id IS NULL THEN
        SELECT * INTO held FROM matches WHERE (game, id) = (the_game, the_match);
        IF NOT replayed THEN
            PERFORM hold_match(the_game, the_match, held.token);
            PERFORM refuse(409, 'match_held', 'match: Another node holds it. Try again when its claim has expired.');
        END IF;
        held.token := encode(note, 'escape')::bigint;
    ELSE
        PERFORM remember(the_game, attempt, held.token::text::bytea);
    END IF;
    pot := balances(the_game, 'pot', the_match);
END $$;

CREATE FUNCTION leaderboard.renew_match(
    the_game integer, attempt leaderboard.attempt, the_match bytea, the_token bigint, seconds float8,
    OUT replayed boolean, OUT expires timestamptz
) LANGUAGE plpgsql SET search_path = leaderboard AS $$
BEGIN
    replayed := recall(the_game, attempt) IS NOT NULL;
    IF NOT replayed THEN
        PERFORM hold_match(the_game, the_match, the_token), remember(the_game, attempt);
        UPDATE matches SET expires_at = clock_timestamp() + coalesce(seconds, ttl_seconds) * interval '1 s'
        WHERE (game, id) = (the_game, the_match);
    END IF;
    SELECT expires_at INTO expires FROM matches WHERE (game, id) = (the_game, the_match);
END $$;

-- Saves those that are plainly in order, and returns their numbers. `save_snapshot` decides on the others.
CREATE FUNCTION leaderboard.save_snapshots(
    games integer[], ids bytea[], tokens bigint[], sequences bigint[], snapshots bytea[], attempts leaderboard.attempt[]
) RETURNS bigint[] LANGUAGE plpgsql
SET search_path = leaderboard SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    seen bigint[] := '{}';
    saved bigint[];
BEGIN
    IF attempts IS NOT NULL THEN
        seen := ARRAY(
            SELECT number
            FROM unnest(games, attempts) WITH ORDINALITY AS given (game, digest, receipt, day, oldest_day, _, number)
            WHERE NOT pg_try_advisory_xact_lock(1818583397, hashtext(digest::text)) OR EXISTS (
                SELECT FROM idempotency_keys used WHERE (used.digest, used.game) = (given.digest, given.game) OFFSET 0
            )
        );
    END IF;
    WITH updated AS (
        UPDATE matches SET sequence = given.sequence, snapshot = given.snapshot
        FROM unnest(games, ids, tokens, sequences, snapshots)
            WITH ORDINALITY AS given (game, id, token, sequence, snapshot, number)
        WHERE (matches.game, matches.id, matches.token) = (given.game, given.id, given.token)
          AND ending IS NULL AND matches.sequence < given.sequence AND number <> ALL(seen)
        RETURNING number
    )
    SELECT coalesce(array_agg(number), '{}') INTO saved FROM updated;
    IF attempts IS NOT NULL THEN
        INSERT INTO idempotency_keys
        SELECT game, day, digest, receipt
        FROM unnest(games, attempts) WITH ORDINALITY AS given (game, digest, receipt, day, oldest_day, _, number)
        WHERE digest IS NOT NULL AND number = ANY(saved);
    END IF;
    RETURN saved;
END $$;

-- True for a replay.
CREATE FUNCTION leaderboard.save_snapshot(
    the_game integer, attempt leaderboard.attempt, the_match bytea, the_token bigint, the_sequence bigint, content bytea
) RETURNS boolean LANGUAGE plpgsql SET search_path = leaderboard AS $$
DECLARE
    held matches;
BEGIN
    IF recall(the_game, attempt) IS NOT NULL THEN
        RETURN true;
    END IF;
    held := hold_match(the_game, the_match, the_token);
    IF held.sequence >= the_sequence AND held.snapshot IS NOT NULL THEN
        PERFORM refuse(409, 'stale_sequence', format('sequence: Send one above %s, which is saved.', held.sequence));
    END IF;
    UPDATE matches SET sequence = the_sequence, snapshot = content WHERE (game, id) = (the_game, the_match);
    PERFORM remember(the_game, attempt);
    RETURN false;
END $$;

-- Freezes a match's token and pot, and notes who gets what. From here on it cannot fail. True for a repeat.
CREATE FUNCTION leaderboard.end_match(
    the_game integer, attempt leaderboard.attempt, the_match bytea, the_token bigint, the_ending text,
    the_fingerprint bytea, the_scores bytea, players bytea[], currencies bytea[], amounts bigint[]
) RETURNS boolean LANGUAGE plpgsql SET search_path = leaderboard AS $$
DECLARE
    held matches;
    wrong record;
BEGIN
    IF recall(the_game, attempt) IS NOT NULL THEN
        RETURN true;
    END IF;
    PERFORM remember(the_game, attempt);
    SELECT * INTO held FROM matches WHERE (game, id) = (the_game, the_match) FOR UPDATE;
    IF (held.ending, held.fingerprint) = (the_ending, the_fingerprint) THEN
        RETURN true;
    END IF;
    PERFORM hold_match(the_game, the_match, the_token);
    IF the_ending = 'voided' THEN
        -- Each gets back what they put in, less their cash-outs. If others took out more than they put in, the
        -- shortfall is shared in proportion. Rounding the running total makes the shares add up to the pot.
        INSERT INTO owed
        SELECT * FROM (
            SELECT the_game, the_match, owner, currency,
                   div(pot * running, total) - div(pot * (running - stake), total) AS share
            FROM (
                SELECT wallet.owner, wallet.currency, pot, stake,
                       sum(stake) OVER (PARTITION BY counterpart ORDER BY account) AS running,
                       sum(stake) OVER (PARTITION BY counterpart) AS total
                FROM (
                    SELECT account, counterpart, pot.balance AS pot, -sum(amount) AS stake
                    FROM accounts pot JOIN ledger ON counterpart = pot.id AND ledger.kind IN ('buy_in', 'cash_out')
                    WHERE (pot.game, pot.kind, pot.owner) = (the_game, 'pot', the_match)
                    GROUP BY account, counterpart, pot.balance HAVING sum(amount) < 0
                ) stakes JOIN accounts wallet ON wallet.id = account
            ) weighed
        ) shares WHERE share > 0;
    ELSE
        SELECT coalesce(balance, 0) AS pot, coalesce(total, 0) AS total INTO wrong
        FROM (SELECT currency, balance FROM accounts WHERE (game, kind, owner) = (the_game, 'pot', the_match)) pots
        FULL JOIN (
            SELECT currency, sum(amount) AS total FROM unnest(currencies, amounts) AS given (currency, amount) GROUP BY 1
        ) totals USING (currency)
        WHERE coalesce(balance, 0) <> coalesce(total, 0);
        IF FOUND THEN
            PERFORM refuse(409, 'pot_mismatch', format(
                'payouts: With the rake they come to %s in a currency whose pot is %s.', wrong.total, wrong.pot
            ));
        END IF;
        INSERT INTO owed
        SELECT the_game, the_match, * FROM unnest(players, currencies, amounts) AS given (player, currency, amount)
        WHERE amount > 0;
    END IF;
    UPDATE matches
    SET state = 'finishing', ending = the_ending, fingerprint = the_fingerprint, scores = the_scores, snapshot = NULL
    WHERE (game, id) = (the_game, the_match);
    RETURN false;
END $$;
