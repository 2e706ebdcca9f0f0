# Values for the prometheus-adapter Helm chart, which offers these gauges to autoscalers.
rules:
  custom:
    - seriesQuery: '{__name__=~"jettison_(protected_)?demand_over_capacity",namespace!="",pod!=""}'
      resources:
        overrides:
          namespace: { resource: namespace }
          pod: { resource: pod }
      metricsQuery: max by (<<.GroupBy>>) (avg_over_time(<<.Series>>{<<.LabelMatchers>>}[1m]))
