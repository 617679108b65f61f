apiVersion: v2
name: kds
description: A global or a zone of kds, which keeps the Envoy proxies of many clusters on one configuration
version: 0.1.0
# Sidecars that are init containers, and the match conditions of webhooks.
kubeVersion: ">=1.30.0-0"
