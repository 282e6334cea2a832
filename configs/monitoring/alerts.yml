# The rules hold across a restart of the service:
# - A gauge is read with `last_over_time`, so its alert does not resolve while scrapes fail.
# - `increase` misses what is counted before the first scrape. So while the service is younger
#   than a rule's window, the rule also reads the counter itself.
groups:
  - name: folkmoot-stalled-work
    rules:
      - alert: FolkmootRunStopped
        expr: last_over_time(folkmoot_waiting_oldest_seconds{kind=~"stopped|interrupted"}[5m]) > 5 * 60
        labels: {severity: warning}
        annotations:
          summary: A run has been {{ $labels.kind }} for {{ $value | humanizeDuration }}, and no person paused it.
          description: See why with `folkmoot status`. Mend the cause, such as a provider's failure, and `folkmoot resume RUN`.

      - alert: FolkmootRunPaused
        expr: last_over_time(folkmoot_waiting_oldest_seconds{kind="paused"}[5m]) > 24 * 3600
        labels: {severity: info}
        annotations:
          summary: A run that a person paused has waited {{ $value | humanizeDuration }}.
          description: Find it with `folkmoot status`, and `folkmoot resume RUN`, or end it in a meeting.

      - alert: FolkmootRunsQueued
        expr: last_over_time(folkmoot_runs_queued[5m]) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Runs have waited for a free slot for an hour.
          description: See what holds the slots with `folkmoot status`, or raise `service.runs`.

      - alert: FolkmootTaskEscalated
        expr: last_over_time(folkmoot_waiting_oldest_seconds{kind="escalated"}[5m]) > 15 * 60
        labels: {severity: warning}
        annotations:
          summary: An escalated task has waited {{ $value | humanizeDuration }}.
          description: See why with `folkmoot status`. Send it back with `folkmoot task status ID pending`, or cancel it.

      - alert: FolkmootTaskNotTaken
        expr: last_over_time(folkmoot_task_ready_oldest_seconds[5m]) > 3600
        labels: {severity: warning}
        annotations:
          summary: A task has been ready for {{ $value | humanizeDuration }}, and nobody has taken it.
          description: See `folkmoot task list` and `folkmoot task team`. Add an agent for its type, or raise `board.at_work`.

      - alert: FolkmootMeetingWaits
        expr: last_over_time(folkmoot_meeting_oldest_seconds[5m]) > 4 * 3600
        labels: {severity: info}
        annotations:
          summary: A meeting has waited {{ $value | humanizeDuration }}.
          description: Find it with `folkmoot meeting list`, and end it with `folkmoot meeting decide`.

      - alert: FolkmootApprovalWaits
        expr: last_over_time(folkmoot_waiting_oldest_seconds{kind=~"permission|question"}[5m]) > 10 * 60
        labels: {severity: info}
        annotations:
          summary: An agent's {{ $labels.kind }} request has waited {{ $value | humanizeDuration }}.
          description: Answer it with `folkmoot approvals`.

      - alert: FolkmootWorkWaits
        expr: last_over_time(folkmoot_waiting_oldest_seconds{kind=~"spec|acceptance|task|conflict"}[5m]) > 4 * 3600
        labels: {severity: info}
        annotations:
          summary: Work has waited {{ $value | humanizeDuration }} for a person ({{ $labels.kind }}).
          description: See what it needs with `folkmoot status`.

  - name: folkmoot-spend
    rules:
      - alert: FolkmootSpendsFast
        expr: |
          sum(increase(folkmoot_model_cost_dollars_total[1h])) > 50
          or sum(folkmoot_model_cost_dollars_total and on (job, instance) time() - process_start_time_seconds < 3600) > 50
        labels: {severity: warning}
        annotations:
          summary: Models cost ${{ $value | printf "%.0f" }} in the last hour.
          description: See what is at work with `folkmoot status`, and stop it with `folkmoot pause RUN`.

      - alert: FolkmootBudgetLow
        expr: last_over_time(folkmoot_budgets{state="low"}[5m]) > 0
        labels: {severity: info}
        annotations:
          summary: A {{ $labels.of }} has used 80% of its budget.
          description: Find it with `folkmoot status` or `folkmoot goal list`, and raise its budget if it is to go on.

      - alert: FolkmootBudgetSpent
        expr: last_over_time(folkmoot_budgets{state="spent"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.of }} has spent its budget, and can call no model.
          description: Raise a goal's with `folkmoot goal budget`, a run's with `folkmoot meeting decide RUN resume --budget N`, or a task's in `limits`.

  - name: folkmoot
    rules:
      - alert: FolkmootDown
        expr: up{job="folkmoot"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The service does not answer. Runs wait until it is back.
          description: Read its log, and start `folkmoot serve`. If it keeps dying, run `folkmoot check`.

      - alert: FolkmootDeadLetters
        expr: |
          increase(folkmoot_dead_letters_total[15m]) > 0
          or (folkmoot_dead_letters_total > 0 and on (job, instance) time() - process_start_time_seconds < 900)
        labels: {severity: warning}
        annotations:
          summary: A message kept crashing a {{ $labels.role }}.
          description: See `folkmoot agent list`, and the traceback in the log.

      - alert: FolkmootAgentStuck
        expr: last_over_time(folkmoot_agents{state=~"failing|throttled"}[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An attached agent is {{ $labels.state }}.
          description: Find it with `folkmoot agent list`. Mend it and attach it again, or detach it.

      - alert: FolkmootMailboxBacklog
        expr: last_over_time(folkmoot_mailbox_depth{role!="person"}[5m]) > 500
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Mail piles up for the role {{ $labels.role }}.
          description: Look in `folkmoot agent list` for an agent that is slow, or that does not read its inbox.

      - alert: FolkmootSlowCommits
        expr: histogram_quantile(0.99, rate(folkmoot_commit_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Commits take over a second.
          description: Look at the load on the data directory's disk.

      - alert: FolkmootHooksDropped
        expr: |
          increase(folkmoot_hooks_total{outcome="dropped"}[1h]) > 0
          or (folkmoot_hooks_total{outcome="dropped"} > 0 and on (job, instance) time() - process_start_time_seconds < 3600)
        labels: {severity: warning}
        annotations:
          summary: A hook ran out of tries, so someone may not have heard of a meeting.
          description: See its error in the log, and what waits in `folkmoot status`.

      - alert: FolkmootServerErrors
        expr: |
          increase(folkmoot_http_requests_total{status="5xx"}[15m]) > 0
          or (folkmoot_http_requests_total{status="5xx"} > 0 and on (job, instance) time() - process_start_time_seconds < 900)
        labels: {severity: warning}
        annotations:
          summary: Requests fail.
          description: See the traceback in the log, and run `folkmoot check`.

      - alert: FolkmootStoreNearlyFull
        expr: last_over_time(folkmoot_store_used_bytes[5m]) / last_over_time(folkmoot_store_quota_bytes[5m]) > 0.8
        labels: {severity: warning}
        annotations:
          summary: The store is at {{ $value | humanizePercentage }} of its quota.
          description: Raise `store.quota_gb` if need be, and run `folkmoot gc`.
