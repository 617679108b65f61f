# The alerts of kds. docs/troubleshooting.md has a section for each.
groups:
  - name: kds-links
    rules:
      - alert: KdsProcessDown
        expr: up{job=~"kds-.+"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#kdsprocessdown

      - alert: KdsZoneOffline
        expr: kds_zones{state="offline", enabled="true"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Zones that are not connected to {{ $labels.instance }}: {{ $value }}"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#kdszoneoffline

      - alert: KdsZoneStalled
        expr: kds_zones{state="stalled", enabled="true"} > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Zones that have stopped answering {{ $labels.instance }}: {{ $value }}"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#kdszonestalled

      - alert: KdsZoneCutOff
        expr: sum without (state) (kds_global_link{state=~"offline|stalled"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The zone at {{ $labels.instance }} has no link to its global"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#kdszonecutoff

      # The second half picks the zones, whatever their state: a global counts the links of all.
      - alert: KdsLinkFlapping
        expr: increase(kds_links_total[15m]) > 5 and ignoring (state) kds_global_link{state="synced"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The zone at {{ $labels.instance }} keeps reconnecting to its global"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#kdslinkflapping

  - name: kds-changes
    rules:
      - alert: KdsResourcesRejected
        expr: sum without (enabled) (kds_zones{state="rejected"}) > 0 or kds_global_link{state="rejected"} > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A resource does not get across a link of {{ $labels.instance }}"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#kdsresourcesrejected

      - alert: KdsChangesHeld
        expr: kds_held_resources > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Deletions and overwrites that wait for an adoption at {{ $labels.instance }}: {{ $value }}"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#kdschangesheld

      - alert: KdsProxyRejecting
        expr: kds_proxies_behind{state="rejected"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Proxies of {{ $labels.instance }} that reject their configuration: {{ $value }}"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#kdsproxyrejecting

      # On a busy system somebody is always behind, but not with the same revision.
      - alert: KdsChangeStuck
        expr: kds_oldest_pending_revision > 0 and kds_oldest_pending_revision == kds_oldest_pending_revision offset 1m
        for: 4m
        labels: {severity: warning}
        annotations:
          summary: "Revision {{ $value | printf \"%.0f\" }} of {{ $labels.instance }} is still not live"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#kdschangestuck

      - alert: KdsPropagationSlow
        expr: histogram_quantile(0.9, rate(kds_propagation_seconds_bucket[5m])) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A tenth of the changes of {{ $labels.instance }} take more than {{ $value | humanizeDuration }} to go live"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#kdspropagationslow

      - alert: KdsRolloutHalted
        expr: kds_rollouts_halted > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Rollouts that are halted on {{ $labels.instance }}: {{ $value }}"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#kdsrollouthalted

      - alert: KdsMutualTLSHalted
        expr: kds_mtls_halted_meshes > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Meshes whose change of mTLS is halted at {{ $labels.instance }}: {{ $value }}"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#kdsmutualtlshalted

      - alert: KdsResourcesPinned
        expr: kds_pinned_resources > 0 or kds_zones_with_pins > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} shows a pin, which keeps changes of the global from a zone"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#kdsresourcespinned

      - alert: KdsStoreFailing
        expr: increase(kds_store_write_failures_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its store"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#kdsstorefailing

  - name: kds-backends
    rules:
      - alert: KdsDatabaseDown
        expr: kds_database_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is out of touch with its database"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#kdsdatabasedown

      - alert: KdsClusterUnlisted
        expr: kds_kubernetes_unlisted > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot list its Kubernetes cluster, and takes nothing from it"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#kdsclusterunlisted

      # The wait outlasts the window, so that one failure does not fire it.
      - alert: KdsClusterCallsFailing
        expr: increase(kds_kubernetes_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Calls of {{ $labels.instance }} to the Kubernetes API server keep failing"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#kdsclustercallsfailing

      - alert: KdsClusterObjectsRefused
        expr: kds_kubernetes_refused_objects > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Kubernetes objects that {{ $labels.instance }} does not accept: {{ $value }}"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#kdsclusterobjectsrefused

  - name: kds-expiry
    rules:
      - alert: KdsCertificateExpiring
        expr: kds_certificate_expiry_timestamp_seconds{kind!="proxy"} - time() < 21 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} certificate of {{ $labels.instance }} has {{ $value | humanizeDuration }} left"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#kdscertificateexpiring

      - alert: KdsCertificateExpiring
        expr: kds_certificate_expiry_timestamp_seconds{kind!="proxy"} - time() < 3 * 86400
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A {{ $labels.kind }} certificate of {{ $labels.instance }} has {{ $value | humanizeDuration }} left"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#kdscertificateexpiring

      - alert: KdsProxyCertificateNotRenewed
        expr: kds_xds_unrenewed_proxies > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Proxies of {{ $labels.instance }} that have not taken a new certificate: {{ $value }}"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#kdsproxycertificatenotrenewed

      - alert: KdsZoneTokenExpiring
        expr: kds_zone_token_expiry_timestamp_seconds - time() < 21 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A zone's token at {{ $labels.instance }} has {{ $value | humanizeDuration }} left"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#kdszonetokenexpiring

  - name: kds-envoy
    rules:
      # Envoy has a counter for CDS, for LDS, and for each resource of the other types. A MeshMetric
      # shows one only once it has moved, so a proxy that shows none counts as 0.
      - record: instance:envoy_update_rejected:sum
        expr: sum by (job, instance) ({__name__=~"envoy_.+_update_rejected"}) or 0 * sum by (job, instance) (envoy_server_live)

      # The sum falls when a resource is removed, which increase() would take for a restart.
      - alert: EnvoyUpdateRejected
        expr: instance:envoy_update_rejected:sum > min_over_time(instance:envoy_update_rejected:sum[10m])
        labels: {severity: warning}
        annotations:
          summary: "The Envoy at {{ $labels.instance }} has just rejected an update"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#envoyupdaterejected

      - alert: EnvoyDisconnected
        expr: envoy_control_plane_connected_state == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The Envoy at {{ $labels.instance }} has no stream to its zone"
          runbook_url: https://github.com/kds-mesh/kds/blob/main/docs/troubleshooting.md#envoydisconnected
