import json

import pytest

import sbx
from fleet import until

SUMS = """
name: sums
dataset: rows.jsonl
vars: {word: sum}
samples: 2
job:
  id: "{{.id}}"
  labels: {kind: "{{.kind}}"}
  env: {SUM: "{{.sum}}", WORD: "{{.word}}"}
  shell: echo $WORD $(($SUM)) | tee out.txt
  expect_stdout: "{{.word}} 4"
  artifacts: [out.txt]
"""


@pytest.fixture
def sums(tmp_path):
    rows = '{"id": "right", "kind": "a", "sum": "2+2"}\n{"id": "wrong", "kind": "b", "sum": "2+3"}\n'
    (tmp_path / "rows.jsonl").write_text(rows)
    (tmp_path / "sums.yaml").write_text(SUMS)
    return tmp_path / "sums.yaml"


def test_a_batch_runs_and_is_read(client, sums, tmp_path):
    batch = client.wait(client.submit(sums, set={"word": "total"}))
    assert (batch.name, batch.state, batch.counts) == ("sums", "finished", {"completed": 2, "failed": 2})
    results = list(client.results("sums"))
    assert [(r.id, r.sample, r.score) for r in results] == [
        ("right", 0, 1),
        ("right", 1, 1),
        ("wrong", 0, 0),
        ("wrong", 1, 0),
    ]
    assert [r.stdout for r in client.results(batch, job="wrong")] == ["total 5\n"] * 2
    assert b"".join(chunk.data for chunk in client.logs(batch, "right", sample=1)) == b"total 4\n"
    assert [path.read_text() for path in client.artifacts(results[2], tmp_path / "got")] == ["total 5\n"]

    assert batch.id in [listed.id for listed in client.batches()]
    client.remove(batch)
    with pytest.raises(sbx.Error, match="no batch"):
        client.status(batch)


def test_reports(client, fleet, sums):
    first = client.wait(client.submit(sums, name="before"))
    report = client.report(first, k=[1, 2], by="kind")
    assert report == json.loads(fleet.run("report", first.id, "--k=1,2", "--by=kind", "--json"))
    assert "pass@2" in client.report("before", k=2, format="text")
    with pytest.raises(sbx.Error, match="3") as too_many:
        client.report(first, k=3)
    assert too_many.value.status == 400 and too_many.value.hint

    second = client.wait(client.submit(sums, name="after", limit=1))
    assert client.report(first, other=second, format="csv") == fleet.run("report", "before", "after", "--format=csv")


def test_a_result_has_its_grader(client, tmp_path):
    grader = {"shell": """echo looked; echo '{"score": 0.5, "style": 1}' > $SBX_SCORE_FILE"""}
    (tmp_path / "graded.jsonl").write_text(json.dumps({"shell": "true", "grader": grader}))
    (result,) = client.results(client.wait(client.submit(tmp_path / "graded.jsonl")))
    assert (result.score, result.scores["style"]) == (0.5, 1)
    assert (result.grader.status, result.grader.stdout) == ("completed", "looked\n")


async def test_the_same_in_asyncio(fleet, sums):
    async with sbx.AsyncClient() as client:
        batch = await client.wait(await client.submit(sums, name="first", limit=1))
        assert [(r.id, r.status) async for r in client.results(batch)] == [("right", "completed")] * 2


def test_cancel_and_retry(client, tmp_path):
    (tmp_path / "slow.jsonl").write_text('{"id": "a", "shell": "echo begun; sleep 600", "timeout": 600}\n')
    batch = client.submit(tmp_path / "slow.jsonl")
    assert next(client.logs(batch, "a", follow=True)).data == b"begun\n"
    assert client.submit(tmp_path / "slow.jsonl").id == batch.id
    with pytest.raises(TimeoutError, match="1 running"):
        client.wait(batch, timeout=0.01)
    assert client.cancel(batch) == 1
    client.wait(batch)
    assert [(r.status, r.score) for r in client.results(batch)] == [("cancelled", None)]

    assert client.retry(batch).retries == 1
    until(lambda: client.status(batch).running)
    with pytest.raises(sbx.Error, match="empty"):
        client.cancel(batch, job="")
    client.remove(batch, force=True)


def test_a_bad_file_says_where_and_what_to_do(client, tmp_path):
    (tmp_path / "bad.yaml").write_text("jobs:\n  - comand: [true]\n")
    with pytest.raises(sbx.Error, match=r"bad\.yaml, line 2: .* nearest known key is command"):
        client.submit(tmp_path / "bad.yaml")
