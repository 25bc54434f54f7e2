# An agent that spends where sbx cannot meter it, and so reports on its subject, usage.<job_id>.
#   sbx submit batch.yaml
#   sbx usage usage
# The second job is killed once its reports pass its cap.
name: usage
capability:
  resource_limits: {max_cost_usd: 0.05}
jobs:
  - {id: thrifty, command: [python3, agent.py, "3"], upload: agent.py}
  - {id: spendthrift, command: [python3, agent.py, "1000"], upload: agent.py}
