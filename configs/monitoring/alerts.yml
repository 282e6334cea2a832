groups:
  - name: folkmoot
    rules:
      - alert: FolkmootDown
        expr: up{job="folkmoot"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The service does not answer. Runs wait until it is back.

      - alert: FolkmootMeetingWaits
        expr: folkmoot_meeting_oldest_seconds > 4 * 3600
        labels: {severity: info}
        annotations:
          summary: A meeting has waited {{ $value | humanizeDuration }}. See `folkmoot meeting list`.

      - alert: FolkmootApprovalWaits
        expr: folkmoot_approvals_waiting > 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: An agent waits for permission. See `folkmoot approvals`.

      - alert: FolkmootDeadLetters
        expr: increase(folkmoot_dead_letters_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A message kept crashing a {{ $labels.role }}. See `folkmoot agent list` and the log.

      - alert: FolkmootAgentStuck
        expr: folkmoot_agents{state=~"failing|throttled"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An attached agent is {{ $labels.state }}. See `folkmoot agent list`.

      - alert: FolkmootMailboxBacklog
        expr: folkmoot_mailbox_depth{role!~"owner|reviewer|viewer|person"} > 500
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Mail piles up for the role {{ $labels.role }}.

      - alert: FolkmootSlowCommits
        expr: histogram_quantile(0.99, rate(folkmoot_commit_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Commits take over a second. Look at the data directory's disk.

      - alert: FolkmootHooksDropped
        expr: increase(folkmoot_hooks_total{outcome="dropped"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: A hook ran out of tries, so someone may not have heard of a meeting.

      - alert: FolkmootSpendsFast
        expr: sum(increase(folkmoot_model_cost_dollars_total[1h])) > 50
        labels: {severity: warning}
        annotations:
          summary: Models cost ${{ $value | printf "%.0f" }} in the last hour.

      - alert: FolkmootServerErrors
        expr: increase(folkmoot_http_requests_total{status="5xx"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Requests fail. See the log.

      - alert: FolkmootStoreNearlyFull
        expr: folkmoot_store_used_bytes / folkmoot_store_quota_bytes > 0.8
        labels: {severity: warning}
        annotations:
          summary: The store is at {{ $value | humanizePercentage }} of its quota.
