# promtool test rules rules_test.yaml
# A series has one value a minute. Each case lists all that fires: before its time is up, after it, and once the fault is over.
rule_files: [rules.yaml]
tests:
  - name: a process of kds that is down, and no other
    interval: 1m
    input_series:
      - {series: 'up{instance="global", job="kds-global"}', values: 1 0x4 1}
      - {series: 'up{instance="other", job="node"}', values: 1 0x5}
    promql_expr_test:
      - expr: &firing count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="KdsProcessDown", instance="global"}', value: 1}
      - expr: *firing
        eval_time: 6m
        exp_samples: []

  - name: an offline zone, unless it is disabled
    interval: 1m
    input_series:
      - {series: 'kds_zones{instance="lasting", state="offline", enabled="true"}', values: 0 1x8 0}
      - {series: 'kds_zones{instance="brief", state="offline", enabled="true"}', values: 0 1x4 0x4}
      - {series: 'kds_zones{instance="disabled", state="offline", enabled="false"}', values: 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="KdsZoneOffline", instance="lasting"}', value: 1}
      - expr: *firing
        eval_time: 10m
        exp_samples: []

  - name: a stalled zone
    interval: 1m
    input_series:
      - {series: 'kds_zones{instance="lasting", state="stalled", enabled="true"}', values: 0 1x4 0}
      - {series: 'kds_zones{instance="brief", state="stalled", enabled="true"}', values: 0 1 0x4}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="KdsZoneStalled", instance="lasting"}', value: 1}
      - expr: *firing
        eval_time: 6m
        exp_samples: []

  - name: a zone that is cut off, in either way
    interval: 1m
    input_series:
      - {series: 'kds_global_link{instance="east", state="stalled"}', values: 0 1x2 0x4}
      - {series: 'kds_global_link{instance="east", state="offline"}', values: 0x3 1x3 0}
      - {series: 'kds_global_link{instance="west", state="pending"}', values: 1x8}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="KdsZoneCutOff", instance="east"}', value: 1}
      - expr: *firing
        eval_time: 8m
        exp_samples: []

  - name: a flapping zone, but not a global's many links
    interval: 1m
    input_series:
      - {series: 'kds_links_total{instance="east"}', values: 0+1x15 15x20}
      - {series: 'kds_global_link{instance="east", state="synced"}', values: 0x35}
      - {series: 'kds_links_total{instance="west"}', values: 1x5 2x30}
      - {series: 'kds_global_link{instance="west", state="synced"}', values: 1x35}
      - {series: 'kds_links_total{instance="global"}', values: 0+10x35}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="KdsLinkFlapping", instance="east"}', value: 1}
      - expr: *firing
        eval_time: 30m
        exp_samples: []

  - name: a rejection, on the global
    interval: 1m
    input_series:
      - {series: 'kds_zones{instance="lasting", state="rejected", enabled="false"}', values: 0 1x5 0}
      - {series: 'kds_zones{instance="brief", state="rejected", enabled="false"}', values: 0 1 1 0x4}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="KdsResourcesRejected", instance="lasting"}', value: 1}
      - expr: *firing
        eval_time: 7m
        exp_samples: []

  - name: a rejection, in a zone
    interval: 1m
    input_series:
      - {series: 'kds_global_link{instance="lasting", state="rejected"}', values: 0 1x5 0}
      - {series: 'kds_global_link{instance="brief", state="rejected"}', values: 0 1 1 0x4}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="KdsResourcesRejected", instance="lasting"}', value: 1}
      - expr: *firing
        eval_time: 7m
        exp_samples: []

  - name: held changes
    interval: 1m
    input_series:
      - {series: 'kds_held_resources{instance="lasting"}', values: 0 1x5 0}
      - {series: 'kds_held_resources{instance="brief"}', values: 0 1 1 0x4}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="KdsChangesHeld", instance="lasting"}', value: 1}
      - expr: *firing
        eval_time: 7m
        exp_samples: []

  - name: a rejecting proxy, but not a slow one
    interval: 1m
    input_series:
      - {series: 'kds_proxies_behind{instance="lasting", state="rejected"}', values: 0 1x4 0}
      - {series: 'kds_proxies_behind{instance="brief", state="rejected"}', values: 0 1 0x4}
      - {series: 'kds_proxies_behind{instance="slow", state="pending"}', values: 3x6}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="KdsProxyRejecting", instance="lasting"}', value: 1}
      - expr: *firing
        eval_time: 6m
        exp_samples: []

  - name: a revision that stays pending, but not a stream of them
    interval: 1m
    input_series:
      - {series: 'kds_oldest_pending_revision{instance="stuck"}', values: 0 42x7 0}
      - {series: 'kds_oldest_pending_revision{instance="busy"}', values: 1+1x9}
      - {series: 'kds_oldest_pending_revision{instance="idle"}', values: 0x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="KdsChangeStuck", instance="stuck"}', value: 1}
      - expr: *firing
        eval_time: 9m
        exp_samples: []

  - name: slow propagation, but not one slow change
    interval: 1m
    input_series:
      - {series: 'kds_propagation_seconds_bucket{instance="slow", le="5"}', values: 0x30}
      - {series: 'kds_propagation_seconds_bucket{instance="slow", le="10"}', values: 0+1x20 20x9}
      - {series: 'kds_propagation_seconds_bucket{instance="slow", le="+Inf"}', values: 0+1x20 20x9}
      - {series: 'kds_propagation_seconds_bucket{instance="once", le="5"}', values: 0x30}
      - {series: 'kds_propagation_seconds_bucket{instance="once", le="10"}', values: 0 1x29}
      - {series: 'kds_propagation_seconds_bucket{instance="once", le="+Inf"}', values: 0 1x29}
      - {series: 'kds_propagation_seconds_bucket{instance="fast", le="5"}', values: 0+9x30}
      - {series: 'kds_propagation_seconds_bucket{instance="fast", le="10"}', values: 0+9x30}
      - {series: 'kds_propagation_seconds_bucket{instance="fast", le="+Inf"}', values: 0+9x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: []
      - expr: *firing
        eval_time: 17m
        exp_samples:
          - {labels: '{alertname="KdsPropagationSlow", instance="slow"}', value: 1}
      - expr: *firing
        eval_time: 30m
        exp_samples: []

  - name: a halted rollout
    interval: 1m
    input_series:
      - {series: 'kds_rollouts_halted{instance="lasting"}', values: 0 1x4 0}
      - {series: 'kds_rollouts_halted{instance="brief"}', values: 0 1 0x4}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="KdsRolloutHalted", instance="lasting"}', value: 1}
      - expr: *firing
        eval_time: 6m
        exp_samples: []

  - name: a halted change of mTLS
    interval: 1m
    input_series:
      - {series: 'kds_mtls_halted_meshes{instance="lasting"}', values: 0 1x13 0}
      - {series: 'kds_mtls_halted_meshes{instance="brief"}', values: 0 1x9 0x4}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="KdsMutualTLSHalted", instance="lasting"}', value: 1}
      - expr: *firing
        eval_time: 15m
        exp_samples: []

  - name: certificates with 2, 20 and 22 days left, and a proxy's with one
    interval: 1m
    input_series:
      - {series: 'kds_certificate_expiry_timestamp_seconds{instance="two", kind="serving"}', values: 172800x11 31536000}
      - {series: 'kds_certificate_expiry_timestamp_seconds{instance="twenty", kind="mesh_ca"}', values: 1728000x11 31536000}
      - {series: 'kds_certificate_expiry_timestamp_seconds{instance="more", kind="own_ca"}', values: 1900800x12}
      - {series: 'kds_certificate_expiry_timestamp_seconds{instance="leaf", kind="proxy"}', values: 86400x12}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="KdsCertificateExpiring", instance="two"}', value: 2}
          - {labels: '{alertname="KdsCertificateExpiring", instance="twenty"}', value: 1}
      - expr: *firing
        eval_time: 12m
        exp_samples: []

  - name: a proxy that takes no new certificate
    interval: 1m
    input_series:
      - {series: 'kds_xds_unrenewed_proxies{instance="lasting"}', values: 0 1x4 0}
      - {series: 'kds_xds_unrenewed_proxies{instance="brief"}', values: 0 1 0x4}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="KdsProxyCertificateNotRenewed", instance="lasting"}', value: 1}
      - expr: *firing
        eval_time: 6m
        exp_samples: []

  - name: tokens with 20 and 22 days left
    interval: 1m
    input_series:
      - {series: 'kds_zone_token_expiry_timestamp_seconds{instance="east"}', values: 1728000x11 31536000}
      - {series: 'kds_zone_token_expiry_timestamp_seconds{instance="west"}', values: 1900800x12}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="KdsZoneTokenExpiring", instance="east"}', value: 1}
      - expr: *firing
        eval_time: 12m
        exp_samples: []

  - name: Envoy's first rejection, whose counter was not shown before, and a later one
    interval: 1m
    input_series:
      - {series: 'envoy_server_live{instance="first"}', values: 1x15}
      - {series: 'envoy_cluster_manager_cds_update_rejected{instance="first"}', values: _x3 1x12}
      - {series: 'envoy_server_live{instance="later"}', values: 1x15}
      - {series: 'envoy_listener_manager_lds_update_rejected{instance="later"}', values: 4x15}
      - {series: 'envoy_http_rds_update_rejected{instance="later"}', values: 1x2 2x12}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="EnvoyUpdateRejected", instance="first"}', value: 1}
          - {labels: '{alertname="EnvoyUpdateRejected", instance="later"}', value: 1}
      - expr: *firing
        eval_time: 14m
        exp_samples: []

  - name: old rejections, past a removed cluster or a failed scrape
    interval: 1m
    input_series:
      - {series: 'envoy_server_live{instance="removed"}', values: 1x5}
      - {series: 'envoy_cluster_update_rejected{instance="removed", envoy_cluster_name="a"}', values: 3x5}
      - {series: 'envoy_cluster_update_rejected{instance="removed", envoy_cluster_name="b"}', values: 2 2 stale}
      - {series: 'envoy_server_live{instance="missed"}', values: 1 1 stale 1x2}
      - {series: 'envoy_sds_update_rejected{instance="missed"}', values: 3 3 stale 3x2}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples: []

  - name: an Envoy without a stream
    interval: 1m
    input_series:
      - {series: 'envoy_control_plane_connected_state{instance="lasting"}', values: 1 0x11 1}
      - {series: 'envoy_control_plane_connected_state{instance="brief"}', values: 1 0x9 1x3}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="EnvoyDisconnected", instance="lasting"}', value: 1}
      - expr: *firing
        eval_time: 13m
        exp_samples: []

  - name: a pin, in its zone
    interval: 1m
    input_series:
      - {series: 'kds_pinned_resources{instance="lasting"}', values: 0 1x8 0}
      - {series: 'kds_pinned_resources{instance="brief"}', values: 0 1x4 0x4}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="KdsResourcesPinned", instance="lasting"}', value: 1}
      - expr: *firing
        eval_time: 10m
        exp_samples: []

  - name: a pin, on the global
    interval: 1m
    input_series:
      - {series: 'kds_zones_with_pins{instance="lasting"}', values: 0 1x8 0}
      - {series: 'kds_zones_with_pins{instance="brief"}', values: 0 1x4 0x4}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="KdsResourcesPinned", instance="lasting"}', value: 1}
      - expr: *firing
        eval_time: 10m
        exp_samples: []

  - name: a store that fails a write, but not a restart after that
    interval: 1m
    input_series:
      - {series: 'kds_store_write_failures_total{instance="full"}', values: 0 0 3x8}
      - {series: 'kds_store_write_failures_total{instance="restarted"}', values: 7 7 0x8}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="KdsStoreFailing", instance="full"}', value: 1}
      - expr: *firing
        eval_time: 8m
        exp_samples: []

  - name: a replica without its database
    interval: 1m
    input_series:
      - {series: 'kds_database_up{instance="lasting"}', values: 1 0x3 1}
      - {series: 'kds_database_up{instance="brief"}', values: 1 0 1x3}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="KdsDatabaseDown", instance="lasting"}', value: 1}
      - expr: *firing
        eval_time: 5m
        exp_samples: []

  - name: a cluster that is not listed, but not at each start
    interval: 1m
    input_series:
      - {series: 'kds_kubernetes_unlisted{instance="lasting"}', values: 0 1x7 0}
      - {series: 'kds_kubernetes_unlisted{instance="brief"}', values: 0 1x2 0x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="KdsClusterUnlisted", instance="lasting"}', value: 1}
      - expr: *firing
        eval_time: 9m
        exp_samples: []

  - name: calls to a cluster that keep failing, but not one burst
    interval: 1m
    input_series:
      - {series: 'kds_kubernetes_failures_total{instance="lasting"}', values: 0+1x12 12x8}
      - {series: 'kds_kubernetes_failures_total{instance="brief"}', values: 0 9x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="KdsClusterCallsFailing", instance="lasting"}', value: 1}
      - expr: *firing
        eval_time: 20m
        exp_samples: []

  - name: refused objects of a cluster
    interval: 1m
    input_series:
      - {series: 'kds_kubernetes_refused_objects{instance="lasting"}', values: 0 2x7 0}
      - {series: 'kds_kubernetes_refused_objects{instance="brief"}', values: 0 1x2 0x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="KdsClusterObjectsRefused", instance="lasting"}', value: 1}
      - expr: *firing
        eval_time: 9m
        exp_samples: []
