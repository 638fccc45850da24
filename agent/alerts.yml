# Prometheus alert rules for isogc-agent. Name this file under rule_files.
groups:
  - name: isogc
    rules:
      - alert: IsogcLeakGrowing
        # 10 KiB a second is 35 MiB an hour. The short window makes one burst not count.
        expr: rate(isogc_lost_bytes_total[10m]) > 10240
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.program }} on {{ $labels.instance }} keeps losing memory'
          description: '"isogc leaks" on that host shows where it was allocated.'

      - alert: IsogcPausesOverBudget
        expr: rate(isogc_overlong_pauses_total[10m]) / rate(isogc_pauses_total[10m]) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'Over 5% of the pauses of {{ $labels.program }} on {{ $labels.instance }} last twice their budget'
          description: 'The view pause_causes in the history shows what they waited for.'

      - alert: IsogcStoodDown
        expr: isogc_stood_down_processes > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.program }} on {{ $labels.instance }} no longer has its leaks reclaimed'
          description: '"isogc ps --json" on that host gives the reason as stood_down.'

      - alert: IsogcHistoryFailing
        expr: isogc_agent_history_failing > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The agent on {{ $labels.instance }} cannot write its history'
          description: 'Its log says why.'
