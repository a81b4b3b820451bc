# Alert rules for the metrics of `josh-units metrics`.
groups:
  - name: josh-units
    rules:
      - alert: JoshUnitsSourceUnhealthy
        expr: >-
          josh_units_source_state == 1
          and ignoring (state) josh_units_source_healthy == 0
          unless ignoring (state) josh_units_mute_end_timestamp_seconds > time()
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} on {{ $labels.instance }} is {{ $labels.state }}"
          description: "Ask `josh-units why {{ $labels.source }}` there{{ with $labels.user }}, as {{ . }}{{ end }}."

      - alert: JoshUnitsDeadlineAtRisk
        expr: >-
          josh_units_ready_by_at_risk == 1
          unless josh_units_mute_end_timestamp_seconds > time()
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.source }} on {{ $labels.instance }} will miss its deadline"
          description: "Ask `josh-units why {{ $labels.source }}` there{{ with $labels.user }}, as {{ . }}{{ end }}."

      - alert: JoshUnitsRunUnusual
        expr: >-
          josh_units_source_unusual == 1
          and josh_units_source_healthy == 1
          unless josh_units_mute_end_timestamp_seconds > time()
        labels:
          severity: warning
        annotations:
          summary: "The run of {{ $labels.source }} on {{ $labels.instance }} is far from the usual"
          description: "Ask `josh-units why {{ $labels.source }}` there{{ with $labels.user }}, as {{ . }}{{ end }}."

      # The health pass writes the file every five minutes. If it has stopped, the states stand still.
      - alert: JoshUnitsMetricsStale
        expr: time() - josh_units_observed_timestamp_seconds > 15 * 60
        labels:
          severity: critical
        annotations:
          summary: "The josh-units health pass on {{ $labels.instance }} has stopped"
          description: "Ask `josh-units doctor` there{{ with $labels.user }}, as {{ . }}{{ end }}."

      - alert: JoshUnitsMetricsGone
        expr: >-
          last_over_time(josh_units_observed_timestamp_seconds[1d])
          unless josh_units_observed_timestamp_seconds
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} no longer reports on its sources"
          description: "The host or its exporter is down."
