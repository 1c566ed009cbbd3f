import asyncio

import pytest

from webhook.cluster.api import ApiError
from webhook.cluster.lease import Election
from webhook.core.model.errors import InputError
from webhook.server.jobs import supervisor
from webhook.server.metrics import Metrics


def supervised(job, until, *, has_started=True):
    metrics = Metrics()
    running = supervisor.Supervisor(metrics)
    running.has_started = has_started

    async def scenario():
        task = asyncio.create_task(running.run("a", job))
        while not (until() or task.done()):  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        return task.result() if task.done() else task.cancel()

    asyncio.run(scenario())
    return metrics.registry.get_sample_value("cvk_guard_job_failures_total", {"job": "a"})


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(supervisor, "FIRST_PAUSE_SECONDS", 0.001)


@pytest.mark.parametrize("error", [KeyError("hunter2"), RecursionError(), InputError("bad"), ApiError(500, "down")])  # fmt: skip
def test_a_job_that_fails_is_logged_once_counted_and_started_again(error, caplog):
    starts = []

    async def job():
        starts.append(1)
        if len(starts) < 4:
            raise error.with_traceback(None)
        await asyncio.Event().wait()

    assert supervised(job, lambda: len(starts) == 4) == 3
    assert (len(caplog.messages), "hunter2" in caplog.text) == (1, False)


def test_bad_input_stops_a_start():
    async def job():
        raise InputError("bad")

    with pytest.raises(InputError):
        supervised(job, lambda: False, has_started=False)


@pytest.mark.parametrize("reply", [{}, {"metadata": []}, {"metadata": {"resourceVersion": 1}}])
def test_a_malformed_lease_is_asked_for_again(reply):
    replies = [{"metadata": {"resourceVersion": "1"}, "spec": None}, reply]

    class Api:
        async def find(self, _):
            return replies.pop()

        async def merge(self, *_):
            pass

    election = Election(Api(), "a", "b", 300)
    assert supervised(election.run, lambda: election.is_leader) == 1
