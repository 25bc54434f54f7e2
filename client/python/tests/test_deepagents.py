import deepagents
import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_tests.integration_tests import SandboxIntegrationTests

from sbx.deepagents import CAPABILITY, SbxBackend

# Deep Agents 0.7 has write replace a file, and has glob return only files, by the absolute paths that its
# deny rules need. The suite still asks for the opposite, which no backend of 0.7 may do. All of it passes on 0.6.
CONTRADICTED = {
    "test_write_existing_file_fails",
    "test_glob",
    "test_glob_basic_pattern",
    "test_glob_hidden_files_explicitly",
    "test_glob_with_character_class",
    "test_glob_with_directories",
    "test_glob_with_question_mark",
}
IS_OLDER = deepagents.__version__.startswith("0.6.")


class TestStandardSuite(SandboxIntegrationTests):
    @pytest.fixture(autouse=True)
    def expect_contradictions(self, request):
        if request.node.name in CONTRADICTED and not IS_OLDER:
            request.applymarker(pytest.mark.xfail(reason="contradicts 0.7", raises=AssertionError, strict=True))

    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, client):
        with client.create() as box:
            yield SbxBackend(box)


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


def test_an_agent_writes_and_runs_a_program(box):
    calls = [
        {"id": "1", "name": "write_file", "args": {"file_path": "/workspace/a.py", "content": "print(6 * 7)"}},
        {"id": "2", "name": "execute", "args": {"command": "python3 a.py"}},
    ]
    model = ScriptedModel(messages=iter([*(AIMessage("", tool_calls=[call]) for call in calls), AIMessage("done")]))
    agent = deepagents.create_deep_agent(model, backend=SbxBackend(box))
    messages = agent.invoke({"messages": "multiply"})["messages"]
    assert messages[-2].content.startswith("42\n")
    assert box.read_file("a.py") == b"print(6 * 7)"


def test_long_output_is_kept_from_the_model_or_else_warned_of(client, box, caplog):
    def told(sandbox):
        call = {"id": "1", "name": "execute", "args": {"command": "seq 100000"}}
        model = ScriptedModel(messages=iter([AIMessage("", tool_calls=[call]), AIMessage("done")]))
        agent = deepagents.create_deep_agent(model, backend=SbxBackend(sandbox))
        return agent.invoke({"messages": "count"})["messages"][-2].content

    with client.create(CAPABILITY) as roomy:
        assert len(told(roomy)) < 10_000 and "CAPABILITY" not in caplog.text
    assert len(told(box)) > 100_000 and "CAPABILITY" in caplog.text


def test_the_model_is_told_why_a_command_ended(box):
    backend = SbxBackend(box, max_output_bytes=1000)
    both = backend.execute("echo a; echo b >&2; echo c; exit 3")
    assert (both.output, both.exit_code, both.truncated) == ("a\nb\nc\n", 3, False)
    late = backend.execute("sleep 600", timeout=1)
    assert late.exit_code == 124 and "timeout" in late.output
    assert backend.execute("seq 100000").truncated
    assert "NUL" in backend.execute("echo \0").output


@pytest.mark.skipif(IS_OLDER, reason="the standard suite covers 0.6")
def test_write_and_glob_are_as_deep_agents_defines_them(box):
    backend = SbxBackend(box)
    for name, text in (("a1.txt", "old"), ("a1.txt", "new"), ("d/a2.txt", ""), (".hidden", "")):
        assert backend.write(f"/workspace/{name}", text).error is None
    assert box.read_file("a1.txt") == b"new"
    both = ["a1.txt", "d/a2.txt"]
    for pattern, names in {"*": both, "a?.txt": both, "a[13].txt": ["a1.txt"], ".*": [".hidden"]}.items():
        found = sorted(match["path"] for match in backend.glob(pattern, "/workspace").matches)
        assert found == [f"/workspace/{name}" for name in names]


def test_a_download_is_bounded(box):
    box.write_file("big", bytes(11))
    (got,) = SbxBackend(box, max_file_bytes=10).download_files(["/workspace/big"])
    assert got.content is None and "more than 10 bytes" in got.error
