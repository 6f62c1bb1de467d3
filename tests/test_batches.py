import logging
import os
import signal
import threading
import time
import warnings
from functools import partial
from itertools import count, islice

import pytest

from detens_pgm.batches import run_batch


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "allowed_failures": 1},
        silence_logs=logging.CRITICAL,
    ) as running:
        yield running


@pytest.fixture(params=["serial", "threads", "dask"])
def where(request):
    if request.param == "dask":
        return {"scheduler": request.getfixturevalue("cluster").scheduler_address}
    return {"jobs": 1 if request.param == "serial" else 3}


def test_outcomes_keep_their_order_and_a_bad_item_spoils_no_other(where):
    items = [str(n) if n % 7 else "bad" for n in range(200)]
    outcomes = list(run_batch(int, items, **where))
    assert [o.item for o in outcomes] == items
    assert [o.value for o in outcomes] == [n if n % 7 else None for n in range(200)]
    with pytest.raises(ValueError, match="'bad'"):
        outcomes[0].result()


def test_a_bug_is_raised(where):
    with pytest.raises(TypeError):
        list(run_batch(int, ["1", None], **where))


def test_no_items_give_no_outcomes(where):
    assert list(run_batch(int, [], **where)) == []


def test_items_that_look_like_dask_tasks_arrive_as_they_are(where):
    assert [o.value for o in run_batch(len, [(abs, -1), {"a": [1]}], **where)] == [2, 1]


@pytest.mark.filterwarnings("error::UserWarning")
def test_an_endless_batch_streams_and_waits_for_its_reader(where):
    items = count()
    outcomes = run_batch(abs, items, **where)
    assert [o.value for o in islice(outcomes, 5)] == [0, 1, 2, 3, 4]
    time.sleep(0.1)
    outcomes.close()
    assert next(items) <= 200


def test_threads_work_at_the_same_time():
    together = threading.Barrier(3, timeout=30)
    assert {o.value for o in run_batch(lambda _: together.wait(), "abc", jobs=3)} == {0, 1, 2}


def test_nothing_is_lost_or_doubled_when_a_worker_is_killed(cluster, tmp_path):
    def square(flag, n):
        if n == 20 and not flag.exists():
            flag.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return n * n

    job = partial(square, tmp_path / "killed")
    outcomes = run_batch(job, range(60), scheduler=cluster.scheduler_address)
    assert [o.result() for o in outcomes] == [n * n for n in range(60)]
    assert (tmp_path / "killed").exists()


def test_an_item_that_kills_every_worker_fails_alone(cluster):
    def job(n):
        return os._exit(1) if n == 3 else n

    outcomes = list(run_batch(job, range(12), scheduler=cluster.scheduler_address))
    assert [o.value for o in outcomes] == [None if n == 3 else n for n in range(12)]
    assert "3: every worker that took it died" in str(outcomes[3].error)


def test_a_batch_leaves_the_warning_filters_unchanged():
    import joblib  # noqa: F401 (its dependencies add filters when first imported)

    expected = list(warnings.filters)
    outcomes = run_batch(time.sleep, [0.01] * 50, jobs=2)
    next(outcomes)
    outcomes.close()
    assert warnings.filters == expected
