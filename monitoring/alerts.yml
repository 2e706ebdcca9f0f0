# Prometheus alert rules for Jettison. They judge each job as a whole, by the budgets in its own policy,
# so there are no thresholds to copy. Test changes with: promtool test rules monitoring/alerts.test.yml
groups:
  - name: jettison
    rules:
      - record: job_level:jettison_demand:rate5m
        expr: sum by (job, level) (rate(jettison_admitted_total[5m]) + rate(jettison_lost_total[5m]))

      - record: job_level:jettison_lost:ratio_rate5m
        expr: sum by (job, level) (rate(jettison_lost_total[5m])) / (job_level:jettison_demand:rate5m > 0)

      - alert: JettisonProtectedWorkShed
        expr: job_level:jettison_lost:ratio_rate5m{level=~"critical|critical_plus"} > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} shed some {{ $labels.level }} work. See which tenants and routes lost it."

      # Under the default budget of 0%, one refusal is a warning and one in a hundred wakes someone.
      - alert: JettisonProtectedLossHigh
        expr: >
          job_level:jettison_lost:ratio_rate5m{level=~"critical|critical_plus"}
            > clamp_min(max by (job, level) (jettison_may_lose_ratio), 0.01)
          and sum by (job, level) (rate(jettison_lost_total[2m])) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job }} is losing {{ $value | humanizePercentage }} of {{ $labels.level }} work."

      - alert: JettisonLossBudgetBroken
        expr: >
          job_level:jettison_lost:ratio_rate5m{level=~"sheddable|sheddable_plus"}
            > max by (job, level) (jettison_may_lose_ratio)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} is losing {{ $value | humanizePercentage }} of {{ $labels.level }} work, more than agreed."

      - alert: JettisonWaitBudgetBroken
        expr: >
          sum by (job, level) (rate(jettison_waited_too_long_total[5m]))
            / sum by (job, level) (rate(jettison_admitted_total[5m])) > 0.01
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.level }} work at {{ $labels.job }} waits longer than agreed."

      # It comes before the loss does. An estimated capacity is no ground for it.
      - alert: JettisonProtectedDemandNearCapacity
        expr: avg by (job) (jettison_protected_demand_over_capacity and jettison_capacity_measured == 1) > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Protected demand alone needs {{ $value | humanizePercentage }} of {{ $labels.job }}. Add capacity."

      # A breaker that keeps trying is open and half-open by turns, so this asks whether it ever closes.
      - alert: JettisonBreakerOpen
        expr: min by (job, dependency) (jettison_dependency_breaker{state="closed"}) == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} has stopped calling {{ $labels.dependency }}, which is failing."

      - alert: JettisonBufferNearlyFull
        expr: max by (job, buffer) (jettison_buffer_used / (jettison_buffer_bound > 0)) > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The buffer {{ $labels.buffer }} of {{ $labels.job }} stays nearly full."

      - alert: JettisonResourcePressure
        expr: max by (job) (jettison_pressure) >= 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} is refusing work for want of CPU, memory or another resource."

      - alert: JettisonFleetNotSharing
        expr: min by (job) (jettison_fleet_sharing) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Instances of {{ $labels.job }} cannot share quotas. Check the store."

      - alert: JettisonCallersDemoted
        expr: sum by (job) (rate(jettison_demoted_total[5m])) / sum by (job) (job_level:jettison_demand:rate5m) > 0.01
        for: 15m
        labels: { severity: info }
        annotations:
          summary: "Callers of {{ $labels.job }} claim levels that they do not get. Is one missing from `trust`?"
