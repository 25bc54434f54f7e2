# An agent with a shell tool answers questions about a file. It never sees the answers or the key.
#
# Run these in this folder, with no sbx serve running. The stand-in is a script, so its scores say nothing of any model:
#   python3 standin.py &
#   sbx submit batch.yaml --providers standin.yaml
# The stand-in gets one question wrong and never ends another, so sbx submit exits with 1.
# With a real model, for at most the budget below:
#   OPENAI_API_KEY=... sbx submit batch.yaml --set provider=openai --set model=gpt-4o-mini
name: agent
dataset: questions.csv
vars: {provider: stand-in, model: stand-in}
samples: 2
budget: {max_cost_usd: 0.25}
job:
  id: "{{.id}}"
  labels: {model: "{{.model}}"}
  command: [python3, agent.py, "{{.model}}", "{{.question}}"]
  upload: [agent.py, orders.csv]
  artifacts: [answer.txt]
  capability:
    model_providers: ["{{.provider}}"]
    resource_limits: {max_cost_usd: 0.02, max_tokens: 200000, timeout_seconds: 2m}
  grader:
    shell: test "$(tr -d '[:space:]' < answer.txt)" = "$EXPECTED"
    env: {EXPECTED: "{{.answer}}"}
