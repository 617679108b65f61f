package api

// Labels with a meaning of their own.
const (
	MeshLabel        = "kuma.io/mesh"
	OriginLabel      = "kuma.io/origin"
	ZoneLabel        = "kuma.io/zone"
	EnvLabel         = "kuma.io/env"
	DisplayNameLabel = "kuma.io/display-name"
	NamespaceLabel   = "k8s.kuma.io/namespace"
	PolicyRoleLabel  = "kuma.io/policy-role"
	ProxyTypeLabel   = "kuma.io/proxy-type"
	// ManagedByLabel marks a resource that a control plane generated.
	ManagedByLabel = "kuma.io/managed-by"
	// SyncLabel with the value "disabled" keeps a resource where it was written.
	SyncLabel = "kuma.io/kds-sync"
	// EffectLabel with the value "shadow" keeps a policy from taking effect.
	EffectLabel = "kuma.io/effect"
)

// Labels that only kds reads.
const (
	// ToZoneLabelPrefix, followed by a zone's name, sends a resource to that zone and not to unnamed ones.
	ToZoneLabelPrefix = "to-zone.kds/"
	// ToZonesWithLabelPrefix, followed by a label's key, sends a resource only to
	// the zones whose Zone has that label with this label's value.
	ToZonesWithLabelPrefix = "to-zones-with.kds/"
	// AdmitLabel with the value "true" on a Zone lets it connect without a token, as a Kuma zone must.
	AdmitLabel = "kds/admit-without-token"
	// EnvoyConfigLabel with the value "true" on a Secret lets the EnvoyConfigs of its mesh give it to proxies.
	EnvoyConfigLabel = "kds/for-envoy-config"
	// PresenceLabel is set by a zone on a proxy that it keeps callers from: PresenceStarting, PresenceDraining or PresenceLost.
	PresenceLabel = "kds/presence"
	// CarriedLabel is set by a zone on a proxy that its own kuma-dp wrote, and that is deleted once that has gone.
	CarriedLabel = "kds/carried"
	// PlainNameLabel is set by a zone on the copy of a proxy that has a namespace, and a name without it.
	PlainNameLabel = "kds/plain-name"
	// OwnerLabel is set to OwnerKubernetes on what a process has taken from its cluster.
	OwnerLabel      = "kds/owner"
	OwnerKubernetes = "kubernetes"
	// PodLabel is set by a zone on the proxy of a Pod, to the Pod's UID.
	PodLabel = "kds/pod-uid"
	// StartingPortLabelPrefix, followed by a port, is set by a zone on a Dataplane whose Envoy has yet to open that inbound.
	StartingPortLabelPrefix = "starting.kds/"
)

// The values of PresenceLabel.
const (
	// PresenceStarting: its Envoy does not yet have the listeners that callers would dial.
	PresenceStarting = "starting"
	// PresenceDraining: its kuma-dp is about to stop.
	PresenceDraining = "draining"
	// PresenceLost: its Envoy has been away for longer than the grace period.
	PresenceLost = "lost"
	// PresenceAssumed is the one that users set: the proxy gets callers whether or not it is connected to this zone.
	PresenceAssumed = "assumed"
)

// ClusterIDName is the name of the Config that identifies a global to its zones.
const ClusterIDName = "kuma-cluster-id"

// Origin is the kind of process that a resource was written to, and the value
// of OriginLabel.
type Origin string

// The two kinds of process.
const (
	OriginGlobal Origin = "global"
	OriginZone   Origin = "zone"
)

// The values of PolicyRoleLabel, weakest first. Absent means RoleSystem.
const (
	RoleSystem        = "system"
	RoleProducer      = "producer"
	RoleConsumer      = "consumer"
	RoleWorkloadOwner = "workload-owner"
)
