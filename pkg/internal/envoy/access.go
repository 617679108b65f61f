package envoy

import (
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	httprbacv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	networkrbacv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/rbac/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

const httpAccessFilter = "envoy.filters.http.rbac"

// connectionAccess judges a connection once, when it opens.
func (m *Messages) connectionAccess(statPrefix string, access plain.Access) *listenerv3.Filter {
	enforced, shadow := accessRules(access)
	return m.filter("envoy.filters.network.rbac", &networkrbacv3.RBAC{StatPrefix: statPrefix, Rules: enforced, ShadowRules: shadow})
}

// requestAccess goes on a virtual host, so it judges each request, on old connections too.
func (m *Messages) requestAccess(access plain.Access) *anypb.Any {
	enforced, shadow := accessRules(access)
	return m.pack(&httprbacv3.RBACPerRoute{Rbac: &httprbacv3.RBAC{Rules: enforced, ShadowRules: shadow}})
}

// accessRules returns rules that allow, and, if any client is to be counted, shadow rules that deny.
func accessRules(access plain.Access) (enforced, shadow *rbacv3.RBAC) {
	enforced = &rbacv3.RBAC{Action: rbacv3.RBAC_ALLOW, Policies: decidedBy(access.Rules, func(r plain.AccessRule) bool { return r.Allow })}
	if access.Plaintext {
		enforced.Policies["plaintext"] = &rbacv3.Policy{Permissions: []*rbacv3.Permission{anyCall()}, Principals: []*rbacv3.Principal{not(withTLS(nil))}}
	}
	if counted := decidedBy(access.Rules, func(r plain.AccessRule) bool { return r.Shadow }); len(counted) > 0 {
		shadow = &rbacv3.RBAC{Action: rbacv3.RBAC_DENY, Policies: counted}
	}
	return enforced, shadow
}

// decidedBy returns policies that match the clients whose first matching rule is a wanted one.
func decidedBy(rules []plain.AccessRule, wanted func(plain.AccessRule) bool) map[string]*rbacv3.Policy {
	policies := map[string]*rbacv3.Policy{}
	// Envoy knows the server name only as a permission, so each name that the rules tell apart gets a policy, and so does "any other".
	names := map[string]bool{"": true}
	other := []*rbacv3.Permission{anyCall()}
	for _, rule := range rules {
		if name := rule.Client.SNI; !names[name] {
			names[name], other = true, append(other, &rbacv3.Permission{Rule: &rbacv3.Permission_NotRule{NotRule: asksFor(name)}})
		}
	}
	for name := range names {
		permission := &rbacv3.Permission{Rule: &rbacv3.Permission_AndRules{AndRules: &rbacv3.Permission_Set{Rules: other}}}
		if name != "" {
			permission = asksFor(name)
		}
		if clients := clientsDecidedBy(rules, name, wanted); len(clients) > 0 {
			policies["clients:"+name] = &rbacv3.Policy{Permissions: []*rbacv3.Permission{permission}, Principals: clients}
		}
	}
	return policies
}

func clientsDecidedBy(rules []plain.AccessRule, serverName string, wanted func(plain.AccessRule) bool) []*rbacv3.Principal {
	var clients, excluded []*rbacv3.Principal
	for _, rule := range rules {
		if rule.Client.SNI != "" && rule.Client.SNI != serverName {
			continue
		}
		conditions := []*rbacv3.Principal{withTLS(nil)}
		for _, uri := range rule.Client.URIs {
			conditions = append(conditions, withTLS(&uri))
		}
		if wanted(rule) {
			clients = append(clients, allOf(append(conditions, excluded...)))
		} else {
			excluded = append(excluded, not(allOf(conditions)))
		}
	}
	return clients
}

func anyCall() *rbacv3.Permission {
	return &rbacv3.Permission{Rule: &rbacv3.Permission_Any{Any: true}}
}

func asksFor(serverName string) *rbacv3.Permission {
	return &rbacv3.Permission{Rule: &rbacv3.Permission_RequestedServerName{RequestedServerName: stringMatcher(api.MatchExact, serverName)}}
}

// withTLS matches a client whose certificate has the name or, for nil, any client that came over TLS.
func withTLS(name *plain.NameMatch) *rbacv3.Principal {
	authenticated := &rbacv3.Principal_Authenticated{}
	if name != nil {
		authenticated.PrincipalName = nameMatcher(*name)
	}
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_Authenticated_{Authenticated: authenticated}}
}

func not(principal *rbacv3.Principal) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_NotId{NotId: principal}}
}

func allOf(principals []*rbacv3.Principal) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_AndIds{AndIds: &rbacv3.Principal_Set{Ids: principals}}}
}
