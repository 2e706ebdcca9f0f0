# A case with no `exp_alerts` expects silence.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: shedding within budget, and no traffic at all, wake nobody
    interval: 1m
    input_series:
      - series: 'jettison_admitted_total{job="shop", level="sheddable"}'
        values: 0x30
      - series: 'jettison_lost_total{job="shop", level="sheddable"}'
        values: 0+900x30
      - series: 'jettison_may_lose_ratio{job="shop", level="sheddable"}'
        values: 1x30
      - series: 'jettison_admitted_total{job="shop", level="sheddable_plus"}'
        values: 0+600x30
      - series: 'jettison_lost_total{job="shop", level="sheddable_plus"}'
        values: 0+400x30
      - series: 'jettison_may_lose_ratio{job="shop", level="sheddable_plus"}'
        values: 0.5x30
      - series: 'jettison_admitted_total{job="shop", level="critical"}'
        values: 0+500x30
      - series: 'jettison_lost_total{job="shop", level="critical"}'
        values: 0x30
      - series: 'jettison_may_lose_ratio{job="shop", level="critical"}'
        values: 0x30
      - series: 'jettison_admitted_total{job="shop", level="critical_plus"}'
        values: 0x30
      - series: 'jettison_lost_total{job="shop", level="critical_plus"}'
        values: 0x30
      - series: 'jettison_may_lose_ratio{job="shop", level="critical_plus"}'
        values: 0x30
    alert_rule_test:
      - { eval_time: 20m, alertname: JettisonLossBudgetBroken }
      - { eval_time: 20m, alertname: JettisonProtectedWorkShed }
      - { eval_time: 20m, alertname: JettisonProtectedLossHigh }

  - name: a budget is judged over the whole job
    interval: 1m
    input_series:
      - series: 'jettison_admitted_total{job="shop", level="sheddable_plus", instance="a"}'
        values: 0+100x30
      - series: 'jettison_lost_total{job="shop", level="sheddable_plus", instance="a"}'
        values: 0+100x30
      - series: 'jettison_may_lose_ratio{job="shop", level="sheddable_plus", instance="a"}'
        values: 0.2x30
      - series: 'jettison_admitted_total{job="shop", level="sheddable_plus", instance="b"}'
        values: 0+800x15 12000+200x14
      - series: 'jettison_lost_total{job="shop", level="sheddable_plus", instance="b"}'
        values: 0x15 0+100x14
      - series: 'jettison_may_lose_ratio{job="shop", level="sheddable_plus", instance="b"}'
        values: 0.2x30
    alert_rule_test:
      - { eval_time: 14m, alertname: JettisonLossBudgetBroken }
      - eval_time: 28m
        alertname: JettisonLossBudgetBroken
        exp_alerts:
          - exp_labels: { job: shop, severity: warning, level: sheddable_plus }
            exp_annotations:
              summary: "shop is losing 40% of sheddable_plus work, more than agreed."

  - name: one protected refusal is a warning that passes
    interval: 1m
    input_series:
      - series: 'jettison_admitted_total{job="shop", level="critical"}'
        values: 0+1000x30
      - series: 'jettison_lost_total{job="shop", level="critical"}'
        values: 0x9 1x20
      - series: 'jettison_may_lose_ratio{job="shop", level="critical"}'
        values: 0x30
    alert_rule_test:
      - { eval_time: 9m, alertname: JettisonProtectedWorkShed }
      - eval_time: 10m
        alertname: JettisonProtectedWorkShed
        exp_alerts:
          - exp_labels: { job: shop, severity: warning, level: critical }
            exp_annotations:
              summary: "shop shed some critical work. See which tenants and routes lost it."
      - { eval_time: 13m, alertname: JettisonProtectedLossHigh }
      - { eval_time: 16m, alertname: JettisonProtectedWorkShed }

  - name: lasting protected loss is critical until it stops
    interval: 1m
    input_series:
      - series: 'jettison_admitted_total{job="shop", level="critical"}'
        values: 0+900x30
      - series: 'jettison_lost_total{job="shop", level="critical"}'
        values: 0+100x15 1500x14
      - series: 'jettison_may_lose_ratio{job="shop", level="critical"}'
        values: 0x30
    alert_rule_test:
      - eval_time: 10m
        alertname: JettisonProtectedLossHigh
        exp_alerts:
          - exp_labels: { job: shop, severity: critical, level: critical }
            exp_annotations:
              summary: "shop is losing 10% of critical work."
      - { eval_time: 18m, alertname: JettisonProtectedLossHigh }

  - name: long waits
    interval: 1m
    input_series:
      - series: 'jettison_admitted_total{job="shop", level="critical"}'
        values: 0+1000x30
      - series: 'jettison_waited_too_long_total{job="shop", level="critical"}'
        values: 0+5x15 125+50x14
    alert_rule_test:
      - { eval_time: 15m, alertname: JettisonWaitBudgetBroken }
      - eval_time: 28m
        alertname: JettisonWaitBudgetBroken
        exp_alerts:
          - exp_labels: { job: shop, severity: warning, level: critical }
            exp_annotations:
              summary: "5% of critical work at shop waits longer than agreed."

  - name: protected demand counts only against a measured capacity
    interval: 1m
    input_series:
      - series: 'jettison_protected_demand_over_capacity{job="shop"}'
        values: 1.5x30
      - series: 'jettison_capacity_measured{job="shop"}'
        values: 0x10 1x19
    alert_rule_test:
      - { eval_time: 10m, alertname: JettisonProtectedDemandNearCapacity }
      - eval_time: 20m
        alertname: JettisonProtectedDemandNearCapacity
        exp_alerts:
          - exp_labels: { job: shop, severity: warning }
            exp_annotations:
              summary: "Protected demand alone needs 150% of shop. Add capacity."

  - name: a breaker that stays open
    interval: 1m
    input_series:
      - series: 'jettison_dependency_breaker{job="shop", dependency="partner", state="closed"}'
        values: 1 0 1 1 0x10
    alert_rule_test:
      - { eval_time: 3m, alertname: JettisonBreakerOpen }
      - eval_time: 7m
        alertname: JettisonBreakerOpen
        exp_alerts:
          - exp_labels: { job: shop, severity: warning, dependency: partner }
            exp_annotations:
              summary: "shop has stopped calling partner, which is failing."

  - name: a burst may fill a buffer, but not for long
    interval: 1m
    input_series:
      - series: 'jettison_buffer_used{job="shop", buffer="events", unit="items"}'
        values: 0 100 100 0 95x10
      - series: 'jettison_buffer_bound{job="shop", buffer="events", unit="items"}'
        values: 100x14
    alert_rule_test:
      - { eval_time: 6m, alertname: JettisonBufferNearlyFull }
      - eval_time: 10m
        alertname: JettisonBufferNearlyFull
        exp_alerts:
          - exp_labels: { job: shop, severity: warning, buffer: events }
            exp_annotations:
              summary: "The buffer events of shop stays nearly full."

  - name: pressure, a lost store and demotions
    interval: 1m
    input_series:
      - series: 'jettison_pressure{job="shop"}'
        values: 0.7x9 0.85x20
      - series: 'jettison_fleet_sharing{job="shop"}'
        values: 1x9 0x20
      - series: 'jettison_admitted_total{job="shop", level="critical"}'
        values: 0+1000x30
      - series: 'jettison_lost_total{job="shop", level="critical"}'
        values: 0x30
      - series: 'jettison_may_lose_ratio{job="shop", level="critical"}'
        values: 0x30
      - series: 'jettison_demoted_total{job="shop", level="critical"}'
        values: 0+1x9 100+100x20
    alert_rule_test:
      - { eval_time: 9m, alertname: JettisonResourcePressure }
      - { eval_time: 9m, alertname: JettisonFleetNotSharing }
      - { eval_time: 20m, alertname: JettisonCallersDemoted }
      - eval_time: 16m
        alertname: JettisonResourcePressure
        exp_alerts:
          - exp_labels: { job: shop, severity: warning }
            exp_annotations:
              summary: "shop is refusing work for want of CPU, memory or another resource."
      - eval_time: 16m
        alertname: JettisonFleetNotSharing
        exp_alerts:
          - exp_labels: { job: shop, severity: warning }
            exp_annotations:
              summary: "Instances of shop cannot share quotas. Check the store."
      - eval_time: 28m
        alertname: JettisonCallersDemoted
        exp_alerts:
          - exp_labels: { job: shop, severity: info }
            exp_annotations:
              summary: "Callers of shop claim levels that they do not get. Is one missing from `trust`?"
