# A code benchmark: five answers to each of six problems, checked against hidden cases.
#   sbx submit batch.yaml
#   sbx report codebench --k 1,3 --by level
# The answers in samples.jsonl were written for this example, some wrong on purpose, so sbx submit exits with 1.
# Put your model's answers there.
name: codebench
dataset: samples.jsonl
join: {file: problems.jsonl, on: task}
capability:
  resource_limits: {max_cpu_seconds: 1, max_memory_mb: 128, timeout_seconds: 30}
job:
  task: "{{.task}}"
  labels: {level: "{{.level}}"}
  # The answer runs where only the inputs are...
  command: [python3, run.py, "{{.task}}"]
  upload: run.py
  files: {answer.py: "{{.prompt}}{{.completion}}"}
  stdin: "{{json .inputs}}"
  # ...and the grader, which has the expected values, never runs it.
  grader:
    command: [python3, /grader/grade.py]
    upload: grade.py
    files: {expected.json: "{{json .expected}}"}
