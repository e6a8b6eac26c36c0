"""Many clients wait for a verdict while many others upload the results that it needs."""

import asyncio
import statistics
import time

import httpx2

from benchmarks.measuring import contract, resident_bytes, results

WAITERS, WRITERS, WRITES = 200, 32, 1_600


def describe(callshot):
    """Any failed request, lost result or wrong verdict raises."""
    lab = callshot.serve()
    run = lab.start(contract(WRITES))
    writes, seconds, woken = asyncio.run(_crowd(lab, run))
    stored = lab.trials(run, limit=WRITES)
    assert [row["metrics"]["score"] for row in stored] == [row["score"] for row in results(WRITES)]
    assert [entry["kind"] for entry in lab.ledger()].count("verdict") == 1
    return (
        f"{WAITERS} clients waited while {WRITERS} sent {WRITES:,} results singly, with no error: "
        f"{WRITES / seconds:.0f} writes a second, "
        f"a median of {1000 * statistics.median(writes):.0f} ms each "
        f"and {1000 * max(writes):.0f} ms at worst. The last waiter had the verdict "
        f"{1000 * woken:.0f} ms after the last write. "
        f"The service held {resident_bytes(callshot.service.pid) / 1e6:.0f} MB."
    )


async def _crowd(lab, run):
    def client():  # one each, since a shared pool would be the slowest part
        headers = {"Authorization": f"Bearer {lab.admin.token}"}
        options = {"timeout": 180, "trust_env": False, "verify": context}
        return httpx2.AsyncClient(base_url=f"{lab.url}/api/v1", headers=headers, **options)

    async def wait():
        async with client() as http:
            reply = await http.get("/studies/study/verdict", params={"wait": 170})
        assert reply.raise_for_status().json()["status"] == "decided"

    async def write(rows):
        async with client() as http:
            replies = [await http.post(f"/runs/{run}/results", json=[row]) for row in rows]
        return [reply.raise_for_status().elapsed.total_seconds() for reply in replies]

    context, rows = httpx2.create_ssl_context(), results(WRITES)
    waiters = [asyncio.create_task(wait()) for _ in range(WAITERS)]
    await asyncio.sleep(3)
    assert not any(waiter.done() for waiter in waiters)
    start = time.perf_counter()
    shares = await asyncio.gather(*(write(rows[n::WRITERS]) for n in range(WRITERS)))
    written = time.perf_counter()
    await asyncio.gather(*waiters)
    writes = [elapsed for share in shares for elapsed in share]
    return writes, written - start, time.perf_counter() - written
