-- Only a transaction that wrote waits for the standby, and a commit whose wait was cut short is visible without it.
-- So an answer of "done before" locks a row, which is a write. It returns its argument.
CREATE FUNCTION leaderboard.confirmed(replayed boolean) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF replayed THEN
        PERFORM FROM leaderboard.migrations WHERE number = 1 FOR KEY SHARE;
    END IF;
    RETURN replayed;
END $$;

-- A foreign key's cascade, without its check of every row of a COPY. The COPY locks the period's row once instead.
CREATE FUNCTION leaderboard.delete_entries() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM leaderboard.period_entries WHERE game = OLD.game AND board = OLD.board;
    RETURN NULL;
END $$;

CREATE TRIGGER delete_entries AFTER DELETE ON leaderboard.periods
FOR EACH ROW EXECUTE FUNCTION leaderboard.delete_entries();

-- A write that was under way can commit after its game's deletion, so the janitor deletes a second time.
CREATE TABLE leaderboard.deleted_games (id integer PRIMARY KEY, deleted_at timestamptz NOT NULL DEFAULT now());

CREATE FUNCTION leaderboard.note_deletion() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO leaderboard.deleted_games VALUES (OLD.id);
    RETURN NULL;
END $$;

CREATE TRIGGER note_deletion AFTER DELETE ON leaderboard.games
FOR EACH ROW EXECUTE FUNCTION leaderboard.note_deletion();

-- Ties a key to the game that has the name now, and says whether the game that it was tied to is gone.
-- The receipt must outlast that game, so it is kept under the id 0.
CREATE FUNCTION leaderboard.was_deleted(attempt leaderboard.attempt, the_name text) RETURNS boolean
LANGUAGE plpgsql SET search_path = leaderboard AS $$
DECLARE
    note bytea := recall(0, attempt);
BEGIN
    IF note IS NULL THEN
        PERFORM remember(0, attempt, int4send(id)) FROM games WHERE name = the_name;
        RETURN false;
    END IF;
    RETURN confirmed(NOT EXISTS (SELECT FROM games WHERE name = the_name AND int4send(id) = note));
END $$;

-- One row. Any node may drop the log's days, so they must all go by the same number.
CREATE TABLE leaderboard.retention (days integer NOT NULL CHECK (days > 0));

INSERT INTO leaderboard.retention VALUES (7);
