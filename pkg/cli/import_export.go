package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/api/manifest"
	"github.com/kds-mesh/kds/api/rest"
	"github.com/kds-mesh/kds/internal/initial"
	"github.com/kds-mesh/kds/pkg/internal/services"
)

// kumaPageSize is where a list of Kuma's ends. kumactl export reads no second page.
const kumaPageSize = 100

// export is the output of kumactl export, sorted by who owns each resource. The
// federation profiles leave out the origin label, so mostly names tell.
type export struct {
	types  *api.Types
	reader *manifest.Reader
	// forZone is whether it goes to a zone, and federated whether it came from a zone that has a global.
	forZone, federated bool

	carried []*manifest.Document
	// listed has the key of every document, valid or not.
	listed map[api.Key]bool
	report *importReport
}

// isCopy reports whether sync has renamed a resource.
func isCopy(r *api.Resource) bool {
	return r.Name != r.DisplayName() && r.Name != r.DisplayName()+"."+r.Namespace()
}

func originOf(r *api.Resource) api.Origin { return api.Origin(r.Labels[api.OriginLabel]) }

func sortExport(types *api.Types, reader *manifest.Reader, forZone bool) (*export, error) {
	e := &export{types: types, reader: reader, forZone: forZone, listed: map[api.Key]bool{}, report: &importReport{Carried: []api.Key{}}}
	if err := e.identifySource(); err != nil {
		return nil, err
	}
	for _, document := range reader.Documents() {
		e.sort(document)
	}
	e.addDiagnostics()
	e.noteGaps()
	e.noteFullPages()
	return e, nil
}

// identifySource refuses an export that would give resources to the wrong owner.
func (e *export) identifySource() error {
	hasCopies := false
	for _, document := range e.reader.Documents() {
		if document.IsKubernetes() {
			return rejectionf("the Kubernetes form can lack the labels that say who owns a resource; export with --format universal, " +
				"or use kdsctl apply for files that you wrote")
		}
		if r := document.Resource; isCopy(r) {
			hasCopies = true
			e.federated = e.federated || r.Zone() == "" || originOf(r) == api.OriginGlobal
		}
	}
	switch {
	case e.federated && !e.forZone:
		return rejectionf("this is the export of a zone that has a global; pass --zone-resources, or export from the global")
	case hasCopies && !e.federated && e.forZone:
		return rejectionf("this is the export of a global; leave out --zone-resources, or export from the zone")
	default:
		return nil
	}
}

func (e *export) sort(document *manifest.Document) {
	r, d := document.Resource, e.types.Get(document.Resource.Type)
	e.listed[r.Key] = true
	switch {
	case e.federated && originOf(r) == api.OriginZone && !d.WrittenOn(api.OriginZone):
		e.report.NotCarried = append(e.report.NotCarried, verdictOf(document.Locate(api.Problem{
			Reason: fmt.Sprintf("a kds zone that has a global keeps no %s of its own; write it to the global", r.Type),
		})))
	case !e.owns(d, r):
		e.report.Skipped = append(e.report.Skipped, r.Key)
	default:
		if !e.forZone && r.Type != api.ZoneType {
			// A zone that ran alone labelled its policies as its own.
			delete(r.Labels, api.ZoneLabel)
			delete(r.Labels, api.EnvLabel)
		}
		e.carried, e.report.Carried = append(e.carried, document), append(e.report.Carried, r.Key)
	}
}

// owns reports whether the process that takes the export is the one to hold a resource.
func (e *export) owns(d *api.Descriptor, r *api.Resource) bool {
	isGenerated := slices.Contains([]string{services.Generator, "workload-generator"}, r.Labels[api.ManagedByLabel])
	switch {
	case d.Insight, isCopy(r), isGenerated:
		return false
	case !e.forZone:
		return d.WrittenOn(api.OriginGlobal) && (originOf(r) != api.OriginZone || !d.WrittenOn(api.OriginZone))
	case e.federated:
		return d.WrittenOn(api.OriginZone) && originOf(r) != api.OriginGlobal
	default:
		return r.Type != api.ZoneType
	}
}

func verdictOf(d manifest.Diagnostic) rest.Verdict {
	place := fmt.Sprintf("%s:%d", d.File, d.Line)
	if d.Resource.Type != "" {
		place = fmt.Sprintf("%s (%s)", d.Resource, place)
	}
	return rest.Verdict{Resource: place, Reason: d.Problem.String()}
}

func (e *export) addDiagnostics() {
	carried := map[api.Key]bool{}
	for _, key := range e.report.Carried {
		carried[key] = true
	}
	for _, d := range e.reader.Diagnostics() {
		e.listed[d.Resource] = true
		switch descriptor := e.types.Get(d.Resource.Type); {
		case descriptor != nil && descriptor.Insight:
		case d.Severity == api.Invalid:
			e.report.NotCarried = append(e.report.NotCarried, verdictOf(d))
		case carried[d.Resource]:
			verdict := verdictOf(d)
			if d.Severity == api.Unenforced {
				verdict.Reason += "; it needs --allow-unenforced"
			}
			e.report.NotEnforced = append(e.report.NotEnforced, verdict)
		}
	}
}

func (e *export) lists(wanted func(*api.Descriptor) bool) bool {
	for key := range e.listed {
		if d := e.types.Get(key.Type); d != nil && wanted(d) {
			return true
		}
	}
	return false
}

func (e *export) listsType(typ api.Type) bool {
	return e.lists(func(d *api.Descriptor) bool { return d.Type == typ })
}

// noteGaps names what a profile leaves out, since a Kuma zone deletes what its new global lacks.
func (e *export) noteGaps() {
	if !e.listsType(api.MeshType) {
		return // it is a list of one type, not a whole export
	}
	const remedy = "; `kumactl export --profile all --include-admin` has them"
	add := func(applies bool, text string) {
		if applies {
			e.report.Notes = append(e.report.Notes, text)
		}
	}
	add(!e.lists((*api.Descriptor).IsPolicy), "the export has no policies"+remedy)
	add(!e.federated && !e.listsType(api.SecretType), "the export has no secrets, such as signing keys and CAs"+remedy)
	add(e.forZone && !e.listsType(api.DataplaneType), "the export has no Dataplanes"+remedy)
	add(!e.forZone && !e.listsType(api.ZoneType), "the export has no Zones, so none stays disabled"+remedy)
	add(!e.federated && !e.listed[api.Key{Type: api.MeshType, Name: api.DefaultMesh}],
		"the export has no mesh default, which kds makes on its first start; `kdsctl delete mesh default` removes it")
}

func (e *export) noteFullPages() {
	counts := map[api.Key]int{}
	for key := range e.listed {
		counts[api.Key{Type: key.Type, Mesh: key.Mesh}]++
	}
	for _, list := range slices.SortedFunc(maps.Keys(counts), api.Key.Compare) {
		d := e.types.Get(list.Type)
		if counts[list] != kumaPageSize || d == nil || d.Insight || !e.forZone && !d.WrittenOn(api.OriginGlobal) {
			continue
		}
		path := "/" + d.Plural
		if d.MeshScoped {
			path = "/meshes/" + cmp.Or(list.Mesh, api.DefaultMesh) + path
		}
		e.report.Notes = append(e.report.Notes, fmt.Sprintf(
			"kumactl exports at most %d of a type from Kuma, so some may be missing; also import Kuma's answer to GET %s?size=1000", kumaPageSize, path))
	}
}

// lackedDefaults returns the default policies of the export's meshes that are not carried. A zone
// that is filled before it joins has made its own, which would override those of the global.
func (e *export) lackedDefaults() []*api.Resource {
	if !e.lists((*api.Descriptor).IsPolicy) {
		return nil // the profile says nothing of policies
	}
	var lacked []*api.Resource
	for _, document := range e.reader.Documents() {
		if key := document.Resource.Key; key.Type == api.MeshType {
			lacked = append(lacked, initial.Policies(&api.Resource{Key: key})...)
		}
	}
	return slices.DeleteFunc(lacked, func(policy *api.Resource) bool { return slices.Contains(e.report.Carried, policy.Key) })
}

// writeTo keeps the export's order, which kumactl apply depends on.
func (e *export) writeTo(path string) error {
	var text bytes.Buffer
	for _, document := range e.carried {
		form, err := e.types.Get(document.Resource.Type).Marshal(document.Resource)
		if err != nil {
			return err
		}
		fmt.Fprintf(&text, "---\n%s\n", form)
	}
	return writeNewFile(path, &text)
}
