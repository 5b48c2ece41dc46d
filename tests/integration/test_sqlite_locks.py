"""Each lock is let go by a callback on the loop, so a call that blocked the loop would wait in vain."""

import asyncio
import sqlite3
import threading
from contextlib import closing

import pytest

from floodmark import AsyncClient
from floodmark.errors import Unavailable
from floodmark.store import Rank, sqlite

HELLO = [{"role": "user", "content": "Hello."}]


@pytest.fixture
def other(tmp_path):
    with closing(sqlite3.connect(tmp_path / "store.sqlite", isolation_level=None)) as db:
        yield db


@pytest.fixture
async def store(tmp_path):
    store = sqlite.SqliteStore(tmp_path / "store.sqlite")
    await store.write("s", {"a": b"a secret"})
    yield store
    await store.close()


async def once_let_go(other, call):
    waiting = asyncio.ensure_future(call)
    await asyncio.sleep(0.1)
    assert not waiting.done()
    other.rollback()
    return await waiting


@pytest.mark.parametrize("opened_before", [True, False])
async def test_the_callers_loop_goes_on_while_a_step_waits_for_a_lock(tmp_path, other, opened_before):
    client = AsyncClient(data_dir=tmp_path, retries=0)
    if opened_before:
        await client.tasks()
    other.execute("BEGIN EXCLUSIVE")
    task = client.task("t", window=4000)
    assert (await once_let_go(other, task.prepare(HELLO))).messages == HELLO
    await client.close()


@pytest.mark.parametrize(
    "change",
    [
        lambda store: store.write("s", {"b": b"1"}),
        lambda store: store.write("s", {"b": bytes(1 << 20)}),
        lambda store: store.replace("s", {"b": b"1"}),
        lambda store: store.rank([Rank("index", "b", 1)]),
    ],
)
async def test_reads_go_on_while_a_change_waits_for_a_lock(store, other, change):
    other.execute("BEGIN IMMEDIATE")
    changing = asyncio.create_task(change(store))
    await asyncio.sleep(0.02)
    assert await store.read("s", ["a", "b"]) == [b"a secret", None]
    await once_let_go(other, changing)
    assert await store.read("s", ["b"]) != [None] or await store.count("index")


async def test_erasing_waits_for_a_reader_that_still_sees_the_old_rows(store, other, tmp_path):
    other.execute("BEGIN")
    other.execute("SELECT * FROM rows").fetchall()
    await once_let_go(other, store.replace("s", {}))
    assert not [file.name for file in tmp_path.iterdir() if b"a secret" in file.read_bytes()]


async def test_a_lock_that_stays_is_reported_and_a_write_given_up_on_is_not_made(store, other, monkeypatch):
    monkeypatch.setattr(sqlite, "_BUSY_SECONDS", 0.2)
    other.execute("BEGIN IMMEDIATE")
    with pytest.raises(Unavailable, match="locked"):
        await store.write("s", {"b": b"1"})
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(store.write("s", {"c": b"1"}), 0.01)
    other.rollback()
    assert await store.read("s", ["b", "c"]) == [None, None]


async def test_the_log_stays_short_and_is_checkpointed_off_the_loop(store, tmp_path):
    threads = []
    store._db.set_trace_callback(lambda statement: "checkpoint" in statement and threads.append(threading.get_ident()))
    for number in range(1000):
        await store.write("s", {str(number): bytes(20_000)}, ranks=[Rank("index", "s", number)])
    assert threads and threading.get_ident() not in threads
    assert (tmp_path / "store.sqlite-wal").stat().st_size < 8 << 20
