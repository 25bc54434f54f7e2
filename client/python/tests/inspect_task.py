"""A task for `inspect eval`, in which Inspect's mock model uses the sandbox through Inspect's tools."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import CORRECT, INCORRECT, Score, accuracy, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, text_editor
from inspect_ai.util import sandbox

CALLS = [
    ("bash", {"command": "echo $(($(cat given) * $(cat /tmp/factor))) apples > answer"}),
    # This tool is a program that Inspect copies in, with a server that must outlive the command.
    ("text_editor", {"command": "str_replace", "path": "/workspace/answer", "old_str": "apples", "new_str": "pears"}),
]


def reply(messages, *_):
    turn = sum(message.role == "tool" for message in messages)
    output = ModelOutput.from_content("mockllm", "done")
    if turn < (len(CALLS) if "pears" in messages[0].text else 1):
        output = ModelOutput.for_tool_call("mockllm", *CALLS[turn])
    output.usage = ModelUsage()  # or the mock would download a tokenizer
    return output


@scorer(metrics=[accuracy()])
def answer_file():
    async def score(state, target):
        answer = (await sandbox().read_file("answer")).strip()
        return Score(value=CORRECT if answer == target.text else INCORRECT, answer=answer)

    return score


@task
def doubling():
    return Task(
        dataset=[
            Sample(f"count {fruit}", target="42 pears", files={"given": given}, setup="echo 2 > /tmp/factor")
            for fruit, given in (("pears", "21"), ("apples", "5"))
        ],
        solver=[use_tools(bash(), text_editor()), generate()],
        scorer=answer_file(),
        model=get_model("mockllm/model", custom_outputs=reply),
    )
