package bolt

import (
	"encoding/json"
	"hash/crc32"

	"github.com/kds-mesh/kds/store/internal/engine"
)

// head is what is stored under headKey.
type head struct {
	engine.Head
	// Checksum covers the rest of the head, the entries and the records, of which bbolt checks nothing.
	Checksum checksum `json:"checksum"`
}

// checksum is a sum of CRCs, so that a commit updates it from what it changes.
type checksum uint32

// checksumOf is 0 for a value that is not there.
func checksumOf(key, value []byte) checksum {
	if value == nil {
		return 0
	}
	table := crc32.MakeTable(crc32.Castagnoli) // the one that the package keeps
	return checksum(crc32.Update(crc32.Checksum(key, table), table, value))
}

func checksumOfHead(h engine.Head) checksum {
	encoded, _ := json.Marshal(h) //nolint:errchkjson // strings and numbers always encode
	return checksumOf(nil, encoded)
}
