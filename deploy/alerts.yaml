groups:
  - name: chinwag
    rules:
      - alert: ChinwagDown
        expr: absent(chinwag_ready)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No Chinwag process can be scraped."}
      - alert: ChinwagNotReady
        expr: chinwag_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} has lost Redis or a platform. Its /readyz says which."}
      - alert: ChinwagQueueStuck
        expr: max(chinwag_queue_age_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "A message has waited {{ $value | humanizeDuration }}. Check the workers, or add one."}
      - alert: ChinwagTurnsFailing
        expr: >-
          sum(increase(chinwag_turns_total{outcome="failed"}[10m])) >= 3
          and sum(rate(chinwag_turns_total{outcome="failed"}[10m])) / sum(rate(chinwag_turns_total[10m])) > 0.2
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Over a fifth of turns fail. The log has each cause."}
      - alert: ChinwagSlowToAnswer
        expr: histogram_quantile(0.5, sum by (le) (rate(chinwag_first_word_seconds_bucket[10m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Half of all replies take over 10 s to show a word."}
      - alert: ChinwagRateLimited
        expr: sum(rate(chinwag_rate_limited_total[10m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "A platform keeps answering 429. Lower its rate_limit_scale."}
      - alert: ChinwagWorkersDying
        expr: sum(rate(chinwag_takeovers_total[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Turns have kept changing workers for half an hour. Look for crashes or lack of memory."}
