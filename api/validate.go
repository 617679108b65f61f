package api

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/kds-mesh/kds/internal/naming"
)

const (
	maxNameLength  = 253
	maxLabelLength = 63
)

var (
	referencePattern = regexp.MustCompile(`^[0-9a-z_.-]{1,253}$`)
	labelPattern     = regexp.MustCompile(`^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$`)
	tagKeyPattern    = regexp.MustCompile(`^[A-Za-z0-9._:/-]+$`)
	tagValuePattern  = regexp.MustCompile(`^[A-Za-z0-9._:-]+$`)
)

// Validate returns all that is wrong with a resource of this type, as far as
// the resource alone can show it.
func (d *Descriptor) Validate(r *Resource) Problems {
	var problems Problems
	root := field{problems: &problems}
	d.checkMeta(root, r)
	switch d.Inert {
	case Unenforced:
		root.at("type").unenforced(d.Effect)
	case Warning:
		root.at("type").ignored(d.Effect)
	}
	root.inert = d.Inert != ""
	if !isProtobuf(r.Spec) {
		checkTagged(root.at("spec"), r.Spec)
	}
	if d.check != nil {
		d.check(root, r)
	}
	return problems
}

func (d *Descriptor) checkMeta(root field, r *Resource) {
	checkName(root.at("name"), r)
	switch {
	case d.MeshScoped && !referencePattern.MatchString(r.Mesh):
		root.at("mesh").invalidf("must be 1 to 253 lower-case letters, digits, '-', '_' and '.'")
	case !d.MeshScoped && r.Mesh != "":
		root.at("mesh").invalidf("must not be set: a %s belongs to no mesh", d.Type)
	}
	if mesh, ok := r.Labels[MeshLabel]; ok && d.MeshScoped && mesh != r.Mesh {
		root.at("labels").at(MeshLabel).invalidf("is %q, but the resource is in mesh %q", mesh, r.Mesh)
	}
	checkLabels(root.at("labels"), r.Labels)
	checkLabelValue(root, r, OriginLabel, string(OriginGlobal), string(OriginZone))
	for key := range r.Labels {
		if strings.HasPrefix(key, ToZoneLabelPrefix) {
			checkLabelValue(root, r, key, "true")
		}
	}
	checkLabelValue(root, r, SyncLabel, "enabled", "disabled")
	checkLabelValue(root, r, PolicyRoleLabel, RoleSystem, RoleProducer, RoleConsumer, RoleWorkloadOwner)
}

func checkName(f field, r *Resource) {
	name := r.Name
	if r.Source.Peer != "" {
		// Cutting a long name for its suffix can leave a dot in front of the dash.
		name = strings.ReplaceAll(name, ".-", "--")
	}
	switch {
	case name == "":
		f.invalidf("is required")
	case len(name) > maxNameLength:
		f.invalidf("is %d bytes long; the limit is %d", len(name), maxNameLength)
	case !naming.IsSubdomain(name):
		f.invalidf("must be lower-case letters, digits, '-' and '.', with a letter or digit at each end and around each '.'")
	}
}

// checkShortName is for types whose name becomes part of a host name.
func checkShortName(root field, r *Resource) {
	switch name := r.DisplayName(); {
	case len(name) > maxLabelLength:
		root.at("name").invalidf("is %d bytes long; the limit for a %s is %d", len(name), r.Type, maxLabelLength)
	case naming.IsSubdomain(name) && !naming.IsDNSLabel(name):
		root.at("name").warnf("is not a DNS label (no dots, a letter first), so it cannot stand in a host name")
	}
}

func checkLabelValue(root field, r *Resource, label string, allowed ...string) {
	if value, ok := r.Labels[label]; ok {
		checkOneOf(root.at("labels").at(label), value, allowed)
	}
}

func checkLabels(f field, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if !isLabelKey(key) {
			f.at(key).invalidf("a label's key is an optional DNS prefix with '/', then at most 63 letters, digits, '-', '_' and '.'")
		}
		switch value := labels[key]; {
		case key == DisplayNameLabel && referencePattern.MatchString(value): // as long as a name
		case value != "" && !labelPattern.MatchString(value):
			f.at(key).invalidf("a label's value is at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end")
		}
	}
}

func isLabelKey(key string) bool {
	prefix, name, found := strings.Cut(key, "/")
	if !found {
		return labelPattern.MatchString(key)
	}
	return len(prefix) <= maxNameLength && naming.IsSubdomain(prefix) && labelPattern.MatchString(name)
}

func checkTags(f field, tags map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		checkTag(f, key, tags[key])
	}
}

// checkTagSelector is checkTags where "*" stands for any value.
func checkTagSelector(f field, tags map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		if tags[key] != "*" {
			checkTag(f, key, tags[key])
		}
	}
}

func checkTag(f field, key, value string) {
	if !tagKeyPattern.MatchString(key) {
		f.at(key).invalidf("a tag's key must be letters, digits, '.', '-', '_', ':' and '/'")
	}
	if !tagValuePattern.MatchString(value) {
		f.at(key).invalidf("a tag's value must be one or more letters, digits, '.', '-', '_' and ':'")
	}
}

func checkPort(f field, port uint32) {
	if port < 1 || port > 65535 {
		f.invalidf("must be a port, from 1 to 65535")
	}
}

func checkRegex(f field, pattern string) {
	// Go and Envoy both use RE2's syntax.
	if _, err := regexp.Compile(pattern); err != nil {
		f.invalidf("%v", err)
	}
}

// seen finds duplicates among the elements of a list.
type seen map[string]bool

func (s seen) once(f field, value string) {
	if s[value] {
		f.invalidf("%q appears more than once", value)
	}
	s[value] = true
}
