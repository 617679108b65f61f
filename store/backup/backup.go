// Package backup writes a store of any backend to one file, and reads it back.
//
// The file is the line "kds-backup 1", a body, and the SHA-256 of both. The body is
// a series of fields, each after its length as a varint: a Summary as JSON, then the
// resources, then the status. Each of those two is its head as JSON, its entries, an
// empty field, the name and the value of each record, and an empty field.
//
// To restore, give what [Open] returns to the Restore of a backend.
package backup

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/buildinfo"
	"github.com/kds-mesh/kds/store"
	"github.com/kds-mesh/kds/store/internal/engine"
	"github.com/kds-mesh/kds/store/internal/recordpb"
)

const (
	magic         = "kds-backup "
	formatVersion = "1"
)

var errDamaged = errors.New("it is truncated or damaged")

// Summary says what a backup is of.
type Summary struct {
	Taken time.Time `json:"taken"`
	// Release is the version of kds that took it.
	Release  string       `json:"release"`
	Revision api.Revision `json:"revision"`
}

// Take returns the newest revision of a store as a file, while writes go on. It holds every key and secret.
func Take(s store.Store) ([]byte, Summary, error) {
	image, err := engine.ImageOf(s)
	if err != nil {
		return nil, Summary{}, err
	}
	summary := Summary{Taken: time.Now().UTC().Truncate(time.Second), Release: buildinfo.Version(), Revision: image.Resources.Head.Revision}
	encoded, err := json.Marshal(summary)
	if err != nil {
		return nil, summary, err
	}
	file := appendField([]byte(magic+formatVersion+"\n"), encoded)
	for _, part := range []*engine.Commit{image.Resources, image.Status} {
		if file, err = appendPart(file, part); err != nil {
			return nil, summary, err
		}
	}
	sum := sha256.Sum256(file)
	return append(file, sum[:]...), summary, nil
}

func appendField(file, field []byte) []byte {
	return append(binary.AppendUvarint(file, uint64(len(field))), field...)
}

func appendPart(file []byte, part *engine.Commit) ([]byte, error) {
	head, err := json.Marshal(part.Head)
	if err != nil {
		return nil, err
	}
	file = appendField(file, head)
	for _, key := range slices.SortedFunc(maps.Keys(part.Entries), api.Key.Compare) {
		entry, err := recordpb.Encode(part.Entries[key])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		file = appendField(file, entry)
	}
	file = appendField(file, nil)
	for _, name := range slices.Sorted(maps.Keys(part.Records)) {
		file = appendField(appendField(file, []byte(name)), part.Records[name])
	}
	return appendField(file, nil), nil
}

// Read returns an input for Verify or Open. Of one that does not start like a backup, and so might not end, it reads only that start.
func Read(input io.Reader) ([]byte, error) {
	start, err := io.ReadAll(io.LimitReader(input, int64(len(magic))))
	if err != nil || string(start) != magic {
		return start, err
	}
	return io.ReadAll(io.MultiReader(bytes.NewReader(start), input))
}

// Verify checks that a file is a whole backup. It need not know the types in it.
func Verify(file []byte) (Summary, error) {
	_, summary, err := unwrap(file)
	return summary, err
}

// Open returns all of a backup as a store in memory, or nothing.
func Open(file []byte, types *api.Types) (store.Store, Summary, error) {
	body, summary, err := unwrap(file)
	if err != nil {
		return nil, summary, err
	}
	var image engine.Image
	if image.Resources, err = body.part(types); err == nil {
		image.Status, err = body.part(types)
	}
	if err != nil {
		return nil, summary, fmt.Errorf("this release cannot read what kds %s wrote into it: %w", summary.Release, err)
	}
	opened, err := image.Open(types)
	if err != nil {
		return nil, summary, err
	}
	return opened, summary, nil
}

// unwrap returns the fields after the summary.
func unwrap(file []byte) (body *fields, summary Summary, err error) {
	rest, isBackup := bytes.CutPrefix(file, []byte(magic))
	version, rest, isWhole := bytes.Cut(rest, []byte("\n"))
	switch {
	case !isBackup:
		return nil, summary, errors.New("it is not a backup of kds")
	case isWhole && string(version) != formatVersion:
		return nil, summary, fmt.Errorf("it has format version %.10q and this release reads version %q; use the release that took it, or a later one", version, formatVersion)
	case len(rest) < sha256.Size || sha256.Sum256(file[:len(file)-sha256.Size]) != [sha256.Size]byte(file[len(file)-sha256.Size:]):
		return nil, summary, fmt.Errorf("%w: its checksum does not match", errDamaged)
	}
	body = &fields{rest: rest[:len(rest)-sha256.Size]}
	if json.Unmarshal(body.next(), &summary) != nil {
		return nil, summary, errDamaged
	}
	return body, summary, nil
}

// fields reads a body. Past its end it gives empty fields, and sets err.
type fields struct {
	rest []byte
	err  error
}

func (f *fields) next() []byte {
	length, size := binary.Uvarint(f.rest)
	if size <= 0 || length > uint64(len(f.rest)-size) {
		f.rest, f.err = nil, errDamaged
		return nil
	}
	field := f.rest[size:][:length:length]
	f.rest = f.rest[size:][length:]
	return field
}

func (f *fields) part(types *api.Types) (*engine.Commit, error) {
	part := engine.NewCommit()
	if err := json.Unmarshal(f.next(), &part.Head); err != nil {
		return nil, err
	}
	for entry := f.next(); len(entry) > 0; entry = f.next() {
		change, err := recordpb.Decode(types, entry)
		if err != nil {
			return nil, err
		}
		part.Entries[change.Resource.Key] = &change
	}
	for name := f.next(); len(name) > 0; name = f.next() {
		part.Records[string(name)] = f.next()
	}
	return part, f.err
}
