package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/suggest"
)

// EnvoyImport says what the bootstrap file of an Envoy becomes.
type EnvoyImport struct {
	// Name is that of the EnvoyConfig. Empty means the file's, without its extension.
	Name string
	// Selector is the labels of its Dataplanes. Empty means app: <name>.
	Selector map[string]string
}

// The fields of Envoy's bootstrap besides static_resources, by why an EnvoyConfig has no place for them.
func bootstrapFields() map[string]string {
	reasons := map[string]string{
		"node":              "a proxy's identity is its Dataplane",
		"admin":             "kdsctl proxy run gives Envoy an admin port, on loopback",
		"dynamic_resources": "the zone is the proxy's control plane; add what this source served to the EnvoyConfig",
		"layered_runtime":   "kds serves no runtime, so each runtime key has its default",
	}
	for name := range strings.FieldsSeq(`node_context_params cluster_manager hds_config flags_path stats_sinks deferred_stat_options
		stats_config stats_flush_interval stats_flush_on_admin stats_eviction_interval watchdog watchdogs tracing overload_manager
		enable_dispatcher_stats header_prefix stats_server_version_override use_tcp_for_dns_lookups dns_resolution_config
		typed_dns_resolver_config bootstrap_extensions fatal_actions config_sources default_config_source default_socket_interface
		certificate_provider_instances inline_headers perf_tracing_file_path default_regex_engine xds_delegate_extension
		xds_config_tracker_extension listener_manager application_log_config grpc_async_client_manager_config memory_allocator_manager`) {
		reasons[name] = "Envoy reads it only from its bootstrap; add it to the output of kdsctl proxy bootstrap"
	}
	return reasons
}

// isEnvoyBootstrap reports whether a document is Envoy's, and not a resource.
func isEnvoyBootstrap(root *node) bool {
	return root.get("type") == nil && root.get("apiVersion") == nil && root.get("kind") == nil &&
		slices.ContainsFunc([]string{"static_resources", "dynamic_resources", "admin"}, func(name string) bool { return root.envoyMember(name) != nil })
}

// envoyMember returns a member by either of its spellings, or nil.
func (n *node) envoyMember(name string) *member {
	if n == nil {
		return nil
	}
	if i := slices.IndexFunc(n.members, func(m member) bool { return snakeCase(m.name) == name }); i >= 0 {
		return &n.members[i]
	}
	return nil
}

// envoyValues returns the values of a field of Envoy's, where one value may stand for a list.
func (n *node) envoyValues(name string) []*node {
	m := n.envoyMember(name)
	switch {
	case m == nil:
		return nil
	case m.value.kind == listNode:
		return slices.DeleteFunc(slices.Clone(m.value.items), func(item *node) bool { return item.kind == nullNode })
	case m.value.kind == nullNode:
		return nil
	default:
		return []*node{m.value}
	}
}

var (
	// envoyFilePattern tells a bootstrap that does not parse.
	envoyFilePattern = regexp.MustCompile(`(?m)^[\s{"]*static_?[rR]esources"?\s*:`)
	upperCasePattern = regexp.MustCompile(`[A-Z]`)
	notInNamePattern = regexp.MustCompile(`[^a-z0-9]+`)
)

func snakeCase(name string) string {
	return strings.ToLower(upperCasePattern.ReplaceAllString(name, "_$0"))
}

// bootstrapConverter rearranges the nodes of a bootstrap. They keep their
// places, so that a mistake is reported on its line of Envoy's file.
type bootstrapConverter struct {
	// at is the place of the nodes that are made up.
	at       position
	findings []finding
	routes   []*node
}

func (c *bootstrapConverter) text(value string) *node {
	return &node{position: c.at, kind: stringNode, text: value}
}

func (c *bootstrapConverter) member(name string, value *node) member {
	return member{c.at, name, value}
}

func (c *bootstrapConverter) object(members ...member) *node {
	return &node{position: c.at, kind: objectNode, members: members}
}

func (c *bootstrapConverter) report(m member, field string, severity api.Severity, reason string) {
	c.findings = append(c.findings, finding{position: m.position, Problem: api.Problem{Field: field, Reason: reason, Severity: severity}})
}

// convertBootstrap returns the EnvoyConfig of a bootstrap, and what that leaves out.
func convertBootstrap(root *node, file string, options EnvoyImport) (*node, []finding) {
	c := &bootstrapConverter{at: root.position}
	c.reportLeftOut(root)
	stem := strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))
	name := cmp.Or(options.Name, strings.Trim(notInNamePattern.ReplaceAllString(strings.ToLower(stem), "-"), "-"), "envoy")
	if len(options.Selector) == 0 {
		options.Selector = map[string]string{"app": name}
	}
	labels := c.object()
	for _, key := range slices.Sorted(maps.Keys(options.Selector)) {
		labels.members = append(labels.members, c.member(key, c.text(options.Selector[key])))
	}
	spec := c.object(c.member("targetRef", c.object(c.member("kind", c.text(string(api.KindDataplane))), c.member("labels", labels))))
	add := func(field string, items []*node) {
		if len(items) > 0 {
			spec.members = append(spec.members, c.member(field, &node{position: items[0].position, kind: listNode, items: items}))
		}
	}
	for _, static := range root.envoyValues("static_resources") {
		c.reportUnknown(static)
		listeners := static.envoyValues("listeners")
		c.convertListeners(listeners)
		add("listeners", listeners)
		add("routes", c.routes)
		add("clusters", static.envoyValues("clusters"))
		add("secrets", static.envoyValues("secrets"))
	}
	if len(spec.members) == 1 {
		c.report(c.member("", nil), "static_resources", api.Invalid, "has no listeners or clusters, so there is nothing to import")
	}
	return c.object(c.member("type", c.text(string(api.EnvoyConfigType))), c.member("name", c.text(name)), c.member("spec", spec)), c.findings
}

func (c *bootstrapConverter) reportLeftOut(root *node) {
	reasons := bootstrapFields()
	for _, m := range root.members {
		name := snakeCase(m.name)
		switch first := root.envoyMember(name); {
		case first.position != m.position:
			c.report(m, m.name, api.Invalid, fmt.Sprintf("is already set on line %d", first.line))
		case name == "static_resources":
		case reasons[name] != "":
			c.report(m, m.name, api.Warning, "is left out: "+reasons[name])
		case suggest.Closest(name, []string{"static_resources"}) != "":
			c.report(m, m.name, api.Invalid, `unknown field; did you mean "static_resources"?`)
		default:
			c.report(m, m.name, api.Warning, "is left out: kds knows no such field of a bootstrap")
		}
	}
}

func (c *bootstrapConverter) reportUnknown(static *node) {
	known := []string{"listeners", "clusters", "secrets"}
	for _, m := range static.members {
		if !slices.Contains(known, m.name) {
			c.report(m, "static_resources", api.Invalid, fmt.Sprintf("unknown field %.80q%s", m.name, suggest.Hint(m.name, known)))
		} else if first := static.envoyMember(m.name); first.position != m.position {
			c.report(m, "static_resources."+m.name, api.Invalid, fmt.Sprintf("is already set on line %d", first.line))
		}
	}
}

// convertListeners names each listener, as LDS needs, and moves its routes out.
func (c *bootstrapConverter) convertListeners(listeners []*node) {
	listenerNames, routeNames := map[string]bool{}, map[string]bool{}
	for _, listener := range listeners {
		listenerNames[listener.get("name").scalar()] = true
	}
	for _, listener := range listeners {
		if listener.get("name").scalar() == "" {
			c.setName(listener, unique(listenerNames, "listener"+portSuffix(listener)))
		}
		for _, chain := range slices.Concat(listener.envoyValues("filter_chains"), listener.envoyValues("default_filter_chain")) {
			for _, filter := range chain.envoyValues("filters") {
				for _, config := range filter.envoyValues("typed_config") {
					c.moveRoutes(config, listener.get("name").scalar(), routeNames)
				}
			}
		}
	}
}

func (c *bootstrapConverter) moveRoutes(config *node, listener string, taken map[string]bool) {
	inline := config.envoyMember("route_config")
	if inline == nil || inline.value.kind != objectNode || !strings.HasSuffix(config.get("@type").str(), ".HttpConnectionManager") {
		return
	}
	name := inline.value.get("name").scalar()
	if name == "" || taken[name] {
		name = listener
	}
	name = unique(taken, name)
	c.setName(inline.value, name)
	c.routes = append(c.routes, inline.value)
	inline.name, inline.value = "rds", c.object(c.member("route_config_name", c.text(name)))
}

func (c *bootstrapConverter) setName(object *node, name string) {
	others := slices.DeleteFunc(object.members, func(m member) bool { return m.name == "name" })
	object.members = append([]member{{object.position, "name", c.text(name)}}, others...)
}

func portSuffix(listener *node) string {
	for _, address := range listener.envoyValues("address") {
		for _, socket := range address.envoyValues("socket_address") {
			for _, port := range socket.envoyValues("port_value") {
				return "_" + port.text
			}
		}
	}
	return ""
}

func unique(taken map[string]bool, stem string) string {
	name := stem
	for i := 2; taken[name]; i++ {
		name = fmt.Sprintf("%s_%d", stem, i)
	}
	taken[name] = true
	return name
}

// scalar returns the text of a single value, and "" for anything else.
func (n *node) scalar() string {
	if n == nil {
		return ""
	}
	return n.text
}
