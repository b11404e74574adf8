# For `promtool test rules`. Each case has a fault, and its look-alikes that must raise no alert.
rule_files: [../../infra/chart/monitoring/alerts.yaml]
tests:
  - name: "SluiceNoActiveForwarder: a team with only standbys, beside a team that is served"
    interval: 1m
    input_series:
      - series: leader_election_master_status{job="sluice-forwarder", name="all", team="shop"}
        values: 0x30
      - series: leader_election_master_status{job="sluice-forwarder", name="all", team="blog", pod="a"}
        values: 0x30
      - series: leader_election_master_status{job="sluice-forwarder", name="all", team="blog", pod="b"}
        values: 1x30
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="SluiceNoActiveForwarder", alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - { labels: '{name="all", team="shop"}', value: 1 }

  - name: "SluiceNoActiveForwarder: no forwarder at all, while a Go controller leads"
    interval: 1m
    input_series:
      - series: leader_election_master_status{job="go", name="lock"}
        values: 1x30
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="SluiceNoActiveForwarder", alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - { labels: '{job="sluice-forwarder"}', value: 1 }

  - name: "SluiceNoStandby: a lone forwarder, and not a pair or a lone Go controller"
    interval: 1m
    input_series:
      - series: leader_election_master_status{job="sluice-forwarder", name="all"}
        values: 1x30
      - series: leader_election_master_status{job="sluice-forwarder", name="pair", pod="a"}
        values: 1x30
      - series: leader_election_master_status{job="sluice-forwarder", name="pair", pod="b"}
        values: 0x30
      - series: leader_election_master_status{job="go", name="lock"}
        values: 1x30
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="SluiceNoStandby", alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - { labels: '{name="all"}', value: 1 }

  - name: "SluiceTargetDown: only Sluice's targets"
    interval: 1m
    input_series:
      - series: up{job="sluice-worker"}
        values: 0x30
      - series: up{job="sluice-forwarder"}
        values: 1x30
      - series: up{job="go"}
        values: 0x30
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="SluiceTargetDown", alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - { labels: '{job="sluice-worker"}', value: 1 }

  - name: "SluiceServerOutOfReach: each server has its own alert"
    interval: 1m
    input_series:
      - series: sluice_nats_up{job="sluice-worker"}
        values: 0x30
      - series: sluice_api_server_up{job="sluice-worker"}
        values: 0x30
      - series: sluice_nats_up{job="sluice-forwarder"}
        values: 1x30
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="SluiceServerOutOfReach", alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - { labels: '{job="sluice-worker", server="NATS"}', value: 1 }
          - { labels: '{job="sluice-worker", server="Kubernetes"}', value: 1 }

  - name: "SluiceAccountFilling: once for a team, though the standby measures too"
    interval: 1m
    input_series:
      - series: sluice_nats_storage_ratio{job="sluice-forwarder", team="shop", pod="a"}
        values: 0.81x30
      - series: sluice_nats_storage_ratio{job="sluice-forwarder", team="shop", pod="b"}
        values: 0.81x30
      - series: sluice_nats_storage_ratio{job="sluice-forwarder", team="blog"}
        values: 0.79x30
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="SluiceAccountFilling", alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - { labels: '{team="shop"}', value: 1 }

  - name: "SluiceWatchBroken: a watch that fails and then stalls, and not a forbidden one"
    interval: 1m
    input_series:
      - series: sluice_watches{job="sluice-forwarder", kind="Pod", state="failing"}
        values: 1x3 0x30
      - series: sluice_watches{job="sluice-forwarder", kind="Pod", state="stalled"}
        values: 0x3 1x30
      - series: sluice_watches{job="sluice-forwarder", kind="Secret", state="forbidden"}
        values: 1x30
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="SluiceWatchBroken", alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - { labels: '{job="sluice-forwarder", kind="Pod"}', value: 1 }

  - name: "SluiceWatchFlapping: not for RBAC, which is optional"
    interval: 1m
    input_series:
      - series: sluice_watch_restarts_total{job="sluice-forwarder", kind="Role.iam.example.com"}
        values: 0+2x30
      - series: sluice_watch_restarts_total{job="sluice-forwarder", kind="Role.rbac.authorization.k8s.io"}
        values: 0+2x30
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="SluiceWatchFlapping", alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{job="sluice-forwarder", kind="Role.iam.example.com"}', value: 1 }

  - name: "SluiceGrantNotServed: once, though the forwarder and the worker both report it"
    interval: 1m
    input_series:
      - series: sluice_grants{job="sluice-forwarder", team="shop", controller="bad", state="forbidden"}
        values: 1x30
      - series: sluice_grants{job="sluice-worker", team="shop", controller="bad", state="forbidden"}
        values: 1x30
      - series: sluice_grants{job="sluice-forwarder", team="shop", controller="bad", state="synced"}
        values: 1x30
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="SluiceGrantNotServed", alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - { labels: '{team="shop", controller="bad", state="forbidden"}', value: 1 }

  - name: "SluiceNoWorker: not for a function that is scaled to zero, or that gets a worker in time"
    interval: 1m
    input_series:
      - series: sluice_function_backlog{job="sluice-forwarder", team="shop", controller="bad"}
        values: 1x30
      - series: sluice_function_replicas{job="sluice-forwarder", team="shop", controller="bad"}
        values: 0x30
      - series: sluice_function_backlog{job="sluice-forwarder", team="shop", controller="idle"}
        values: 0x30
      - series: sluice_function_replicas{job="sluice-forwarder", team="shop", controller="idle"}
        values: 0x30
      - series: sluice_function_backlog{job="sluice-forwarder", team="shop", controller="woken"}
        values: 1x30
      - series: sluice_function_replicas{job="sluice-forwarder", team="shop", controller="woken"}
        values: 0x2 1x30
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="SluiceNoWorker", alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - { labels: '{team="shop", controller="bad"}', value: 1 }

  - name: "SluiceSetupFailing: not for a slow start"
    interval: 1m
    input_series:
      - series: sluice_setup_failing{job="sluice-worker", controller="bad", instance="bad"}
        values: 1x30
      - series: sluice_setup_failing{job="sluice-worker", controller="slow", instance="slow"}
        values: 1 1 0x30
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="SluiceSetupFailing", alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - { labels: '{job="sluice-worker", controller="bad", instance="bad"}', value: 1 }

  - name: "SluiceConsumerStalled: not while NATS is away"
    interval: 1m
    input_series:
      - series: sluice_consumer_last_contact_seconds{job="sluice-worker", controller="bad", instance="bad"}
        values: 11+60x30
      - series: sluice_consumer_last_contact_seconds{job="sluice-worker", controller="away", instance="away"}
        values: 11+60x30
      - series: sluice_nats_up{job="sluice-worker", instance="away"}
        values: 0x30
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="SluiceConsumerStalled", alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - { labels: '{job="sluice-worker", controller="bad", instance="bad"}', value: 1 }

  - name: "SluiceQueueNotDraining: the backlogs that two forwarders report do not add up"
    interval: 1m
    input_series:
      - series: sluice_function_backlog{job="sluice-forwarder", team="shop", controller="bad"}
        values: 101x30
      - series: sluice_function_replicas{job="sluice-forwarder", team="shop", controller="bad"}
        values: 1x30
      - series: sluice_function_backlog{job="sluice-forwarder", team="shop", controller="fine", pod="a"}
        values: 60x30
      - series: sluice_function_backlog{job="sluice-forwarder", team="shop", controller="fine", pod="b"}
        values: 60x30
      - series: sluice_function_replicas{job="sluice-forwarder", team="shop", controller="fine"}
        values: 1x30
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="SluiceQueueNotDraining", alertstate="firing"})
        eval_time: 21m
        exp_samples:
          - { labels: '{team="shop", controller="bad"}', value: 1 }

  - name: "SluiceWorkIsOld: only while there are workers"
    interval: 1m
    input_series:
      - series: sluice_function_oldest_wait_seconds{job="sluice-forwarder", team="shop", controller="bad"}
        values: 0+60x30
      - series: sluice_function_replicas{job="sluice-forwarder", team="shop", controller="bad"}
        values: 1x30
      - series: sluice_function_oldest_wait_seconds{job="sluice-forwarder", team="shop", controller="unserved"}
        values: 0+60x30
      - series: sluice_function_replicas{job="sluice-forwarder", team="shop", controller="unserved"}
        values: 0x30
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="SluiceWorkIsOld", alertstate="firing"})
        eval_time: 22m
        exp_samples:
          - { labels: '{team="shop", controller="bad"}', value: 1 }

  - name: "SluiceRunsFailing: not for rare errors, or for a Go controller"
    interval: 1m
    input_series:
      - series: controller_runtime_reconcile_errors_total{job="sluice-worker", controller="bad", instance="bad"}
        values: 0+2x30
      - series: controller_runtime_reconcile_total{job="sluice-worker", controller="bad", instance="bad"}
        values: 0+10x30
      - series: controller_runtime_reconcile_errors_total{job="sluice-worker", controller="fine", instance="fine"}
        values: 0+1x30
      - series: controller_runtime_reconcile_total{job="sluice-worker", controller="fine", instance="fine"}
        values: 0+20x30
      - series: controller_runtime_reconcile_errors_total{job="go", controller="go"}
        values: 0+9x30
      - series: controller_runtime_reconcile_total{job="go", controller="go"}
        values: 0+9x30
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="SluiceRunsFailing", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{controller="bad"}', value: 1 }

  - name: "SluiceKeysFailing: not for keys that recover"
    interval: 1m
    input_series:
      - series: sluice_function_failing_keys{job="sluice-forwarder", team="shop", controller="bad"}
        values: 1x40
      - series: sluice_function_failing_keys{job="sluice-forwarder", team="shop", controller="fine"}
        values: 5x20 0x20
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="SluiceKeysFailing", alertstate="firing"})
        eval_time: 31m
        exp_samples:
          - { labels: '{team="shop", controller="bad"}', value: 1 }

  - name: "SluiceKeyEndsWorkers: also for a count from before the first scrape, but not for an old one"
    interval: 1m
    input_series:
      - series: sluice_crash_backoffs_total{job="sluice-worker", controller="bad", instance="bad"}
        values: 0x60 1x20
      - series: process_start_time_seconds{job="sluice-worker", instance="bad"}
        values: 0x80
      - series: sluice_crash_backoffs_total{job="sluice-worker", controller="restarted", instance="restarted"}
        values: 1x80
      - series: process_start_time_seconds{job="sluice-worker", instance="restarted"}
        values: 4000x80
      - series: sluice_crash_backoffs_total{job="sluice-worker", controller="old", instance="old"}
        values: 1x80
      - series: process_start_time_seconds{job="sluice-worker", instance="old"}
        values: 0x80
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="SluiceKeyEndsWorkers", alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - { labels: '{controller="bad"}', value: 1 }
          - { labels: '{controller="restarted"}', value: 1 }

  - name: "SluiceLeasesLost: not for one rollout"
    interval: 1m
    input_series:
      - series: sluice_runs_cut_short_total{job="sluice-worker", controller="bad", instance="bad"}
        values: 0+1x40
      - series: sluice_runs_cut_short_total{job="sluice-worker", controller="fine", instance="fine"}
        values: 0 5x40
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="SluiceLeasesLost", alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - { labels: '{controller="bad"}', value: 1 }

  - name: "SluicePauseForgotten: for an annotation, and for a pause that holds no key"
    interval: 1m
    input_series:
      - series: sluice_function_paused_keys{job="sluice-forwarder", team="shop", controller="bad"}
        values: 1x250
      - series: sluice_function_paused{job="sluice-forwarder", team="shop", controller="empty"}
        values: 1x250
      - series: sluice_function_paused{job="sluice-forwarder", team="shop", controller="resumed"}
        values: 1x200 0x50
    promql_expr_test:
      - expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="SluicePauseForgotten", alertstate="firing"})
        eval_time: 241m
        exp_samples:
          - { labels: '{team="shop", controller="bad"}', value: 1 }
          - { labels: '{team="shop", controller="empty"}', value: 1 }
