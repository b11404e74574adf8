# Sluice's alerts, as a Prometheus rule file. The chart and `sluice manifests --alerts` wrap it in a PrometheusRule.
# Each alert has an entry in docs/runbook.md, and a case and a drill in test/runbook.
#
# Every selector names a job, since Go controllers use some of the same metric names. Several processes can report
# the same figure of a function or a team, so those figures are joined with max.
groups:
  - name: sluice-platform
    rules:
      - alert: SluiceNoActiveForwarder
        expr: >-
          max by (name, team) (leader_election_master_status{job="sluice-forwarder"}) == 0
          or absent(leader_election_master_status{job="sluice-forwarder"})
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No forwarder is active{{ with $labels.team }} for the team {{ . }}{{ end }}, so changes and timers wait.
          runbook: docs/runbook.md#sluicenoactiveforwarder

      - alert: SluiceNoStandby
        expr: count by (name, team) (leader_election_master_status{job="sluice-forwarder"}) < 2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The forwarder has no standby.
          runbook: docs/runbook.md#sluicenostandby

      - alert: SluiceTargetDown
        expr: up{job=~"sluice-(forwarder|worker)"} == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Prometheus cannot scrape {{ or $labels.pod $labels.instance }}.
          runbook: docs/runbook.md#sluicetargetdown

      - alert: SluiceServerOutOfReach
        expr: >-
          label_replace(sluice_nats_up{job=~"sluice-(forwarder|worker)"} == 0, "server", "NATS", "", "")
          or label_replace(sluice_api_server_up{job=~"sluice-(forwarder|worker)"} == 0, "server", "Kubernetes", "", "")
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ or $labels.pod $labels.instance }} cannot use {{ $labels.server }}."
          runbook: docs/runbook.md#sluiceserveroutofreach

      - alert: SluiceAccountFilling
        expr: max by (team) (sluice_nats_storage_ratio{job="sluice-forwarder"}) > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The NATS account{{ with $labels.team }} of {{ . }}{{ end }} is {{ humanizePercentage $value }} full.
          runbook: docs/runbook.md#sluiceaccountfilling

      - alert: SluiceWatchBroken
        # Without `state`, so that a watch which goes from one state to the other stays the same alert.
        expr: sum without (state) (sluice_watches{job="sluice-forwarder", state=~"stalled|failing"}) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The forwarder cannot watch {{ $labels.kind }}.
          runbook: docs/runbook.md#sluicewatchbroken

      - alert: SluiceWatchFlapping
        # Watching RBAC is optional, and the forwarder keeps trying where it is forbidden.
        expr: >-
          increase(sluice_watch_restarts_total{job="sluice-forwarder", kind!~".*\\.rbac\\.authorization\\.k8s\\.io"}[15m]) > 10
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The watches of {{ $labels.kind }} keep failing.
          runbook: docs/runbook.md#sluicewatchflapping

  - name: sluice-functions
    rules:
      - alert: SluiceGrantNotServed
        expr: max by (team, controller, state) (sluice_grants{job=~"sluice-(forwarder|worker)", state!="synced"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A kind that {{ $labels.controller }} asks for is {{ $labels.state }}.
          runbook: docs/runbook.md#sluicegrantnotserved

      - alert: SluiceNoWorker
        expr: >-
          max by (team, controller) (sluice_function_backlog{job="sluice-forwarder"}) > 0
          and max by (team, controller) (sluice_function_replicas{job="sluice-forwarder"}) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.controller }} has a backlog of {{ $value }}, and no worker."
          runbook: docs/runbook.md#sluicenoworker

      - alert: SluiceSetupFailing
        expr: sluice_setup_failing{job="sluice-worker"} > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The setup of {{ $labels.controller }} has not succeeded in {{ or $labels.pod $labels.instance }}.
          runbook: docs/runbook.md#sluicesetupfailing

      - alert: SluiceConsumerStalled
        # Without NATS every consumer is silent, and SluiceServerOutOfReach says so.
        expr: >-
          sluice_consumer_last_contact_seconds{job="sluice-worker"} > 10
          unless on (instance) sluice_nats_up{job="sluice-worker"} == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ or $labels.pod $labels.instance }} hears nothing from a consumer of {{ $labels.controller }}."
          runbook: docs/runbook.md#sluiceconsumerstalled

      - alert: SluiceQueueNotDraining
        expr: >-
          max by (team, controller) (sluice_function_backlog{job="sluice-forwarder"}) > 100
          and max by (team, controller) (sluice_function_replicas{job="sluice-forwarder"}) > 0
        for: 20m
        labels: { severity: warning }
        annotations:
          summary: The workers of {{ $labels.controller }} do not keep up with a backlog of {{ $value }}.
          runbook: docs/runbook.md#sluicequeuenotdraining

      - alert: SluiceWorkIsOld
        expr: >-
          max by (team, controller) (sluice_function_oldest_wait_seconds{job="sluice-forwarder"}) > 900
          and max by (team, controller) (sluice_function_replicas{job="sluice-forwarder"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Work of {{ $labels.controller }} has waited for {{ humanizeDuration $value }}.
          runbook: docs/runbook.md#sluiceworkisold

      - alert: SluiceRunsFailing
        expr: >-
          sum by (namespace, team, controller) (rate(controller_runtime_reconcile_errors_total{job="sluice-worker"}[10m]))
          / sum by (namespace, team, controller) (rate(controller_runtime_reconcile_total{job="sluice-worker"}[10m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ humanizePercentage $value }} of the runs of {{ $labels.controller }} fail."
          runbook: docs/runbook.md#sluicerunsfailing

      - alert: SluiceKeysFailing
        expr: max by (team, controller) (sluice_function_failing_keys{job="sluice-forwarder"}) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.controller }} has had failing keys for half an hour, and now has {{ $value }}."
          runbook: docs/runbook.md#sluicekeysfailing

      - alert: SluiceKeyEndsWorkers
        # A restarted worker can count before its first scrape, which `increase` misses. So in a process that is
        # under an hour old, any count will do.
        expr: >-
          sum by (namespace, team, controller) (
          increase(sluice_crash_backoffs_total{job="sluice-worker"}[1h]) > 0
          or sluice_crash_backoffs_total{job="sluice-worker"} > 0
          and on (instance) time() - process_start_time_seconds{job="sluice-worker"} < 3600
          )
        labels: { severity: warning }
        annotations:
          summary: The runs of a key of {{ $labels.controller }} end their worker.
          runbook: docs/runbook.md#sluicekeyendsworkers

      - alert: SluiceLeasesLost
        expr: sum by (namespace, team, controller) (increase(sluice_runs_cut_short_total{job="sluice-worker"}[15m])) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Runs of {{ $labels.controller }} keep being cut short.
          runbook: docs/runbook.md#sluiceleaseslost

      - alert: SluicePauseForgotten
        expr: >-
          max by (team, controller) (sluice_function_paused_keys{job="sluice-forwarder"}) > 0
          or max by (team, controller) (sluice_function_paused{job="sluice-forwarder"}) > 0
        for: 4h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.controller }}, or some of its keys, have been paused for four hours."
          runbook: docs/runbook.md#sluicepauseforgotten
