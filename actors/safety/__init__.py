"""What stands between an agent and a dangerous step: guardrails, requests and grants."""
