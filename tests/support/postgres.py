"""Databases on the tests' own Postgres."""

import itertools
from urllib.parse import parse_qs, urlsplit

import psycopg

_numbers = itertools.count(1)


class Database:
    def __init__(self, url):
        self.url = url

    def connect(self):
        return psycopg.connect(self.url, autocommit=True, options="-c search_path=leaderboard")

    def sql(self, statement, *arguments):
        """Run one statement, and return its rows as tuples. Tables need no schema name."""
        with self.connect() as connection:
            cursor = connection.execute(statement, arguments or None)
            return cursor.fetchall() if cursor.description else []

    def value(self, statement, *arguments):
        return self.sql(statement, *arguments)[0][0]

    @property
    def name(self):
        return urlsplit(self.url).path[1:]

    @property
    def socket(self):
        query = parse_qs(urlsplit(self.url).query)
        return f"{query['host'][0]}/.s.PGSQL.{query['port'][0]}"

    def url_with(self, *, user="postgres", name=None):
        return f"postgresql://{user}@/{name or self.name}?{urlsplit(self.url).query}"

    def create_another(self, options=""):
        name = f"test_{next(_numbers)}"
        self.sql(f"CREATE DATABASE {name} {options}")
        return Database(self.url_with(name=name))

    def forget_games(self):
        """Start again with an empty default game. Its id is new, so the rows left in the log are not its own."""
        if self.value("SELECT to_regclass('games')"):
            self.sql("DELETE FROM standing_entries; DELETE FROM jobs; DELETE FROM games")
            self.sql("INSERT INTO games (name) VALUES ('default')")
