"""Routes of the durable queue: what waits in it, what failed, and trying that again."""

from leaderboard import codec
from leaderboard.engine import jobs
from leaderboard.engine.procedures import with_receipt
from leaderboard.replies import JobState, Replayed

from . import replies
from .answers import G, ListQuery, listed, serial_key, written
from .messages import Response
from .routing import Call, route


class JobsQuery(ListQuery, frozen=True):
    kind: jobs.Label | None = None
    subject: jobs.Label | None = None
    state: JobState | None = None


@route(f"GET {G}/jobs", "admin", "read", JobsQuery, reply=replies.list_of("jobs", replies.Job))
async def list_jobs(call: Call) -> Response:
    query = call.query
    found = await jobs.jobs_after(call.game, query.serial(0), query.kind, query.subject, query.state, query.limit + 1)
    return listed("jobs", found, query.limit, serial_key, lambda job: job)


@route(f"POST {G}/jobs/replay", "admin", "write", body=jobs.Choice, reply=Replayed)
async def replay_jobs(call: Call) -> Response:
    return await replay_chosen(call, codec.decode(call.request.body, jobs.Choice))


async def replay_chosen(call: Call, choice: jobs.Choice) -> Response:
    done = await with_receipt(call.game, call.attempt(), lambda: jobs.replay(call.game, choice))
    return written(done, {"replayed": done.value or 0})
