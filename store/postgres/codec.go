package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/store/internal/engine"
	"github.com/kds-mesh/kds/store/internal/recordpb"
)

// The keys of rows.
const (
	headKey      = "head"
	entryPrefix  = "entry/"
	recordPrefix = "record/"
)

// codec implements engine.Log on a feed.
type codec struct {
	feed  *feed
	types *api.Types
}

func (c codec) Read() (engine.News, error) {
	read, err := c.feed.read()
	if err != nil {
		return engine.News{}, err
	}
	return c.decode(read)
}

func (c codec) Write(decide func(engine.News) *engine.Commit) error {
	var failure error
	err := c.feed.write(func(read delta) (written rows) {
		var news engine.News
		if news, failure = c.decode(read); failure != nil {
			return nil
		}
		if commit := decide(news); commit != nil {
			written, failure = encode(commit)
		}
		return written
	})
	if failure != nil {
		return failure
	}
	return err
}

func (c codec) Abandon(cause error) { c.feed.store.stop(cause) }

// decode abandons the database if it fails, since the feed has moved past what it could not read.
func (c codec) decode(read delta) (engine.News, error) {
	news := engine.News{Commit: engine.NewCommit(), IsWhole: read.isWhole}
	news.Admit = func(ctx context.Context) error { return admit(ctx, read.leader) }
	for key, value := range read.rows {
		if err := c.decodeRow(news.Commit, key, value); err != nil {
			err = fmt.Errorf("its row %q cannot be read: %w", key, err)
			c.Abandon(err)
			return news, unavailable(err)
		}
	}
	return news, nil
}

func (c codec) decodeRow(into *engine.Commit, key string, value []byte) error {
	if key == headKey {
		return json.Unmarshal(value, &into.Head)
	}
	if name, isRecord := strings.CutPrefix(key, recordPrefix); isRecord {
		into.Records[name] = value
		return nil
	}
	parts := strings.SplitN(strings.TrimPrefix(key, entryPrefix), "/", 3)
	if len(parts) < 3 {
		return errors.New("its key is unknown to this release")
	}
	if value == nil {
		into.Entries[api.Key{Type: api.Type(parts[0]), Mesh: parts[1], Name: parts[2]}] = nil
		return nil
	}
	change, err := recordpb.Decode(c.types, value)
	if err == nil {
		into.Entries[change.Resource.Key] = &change
	}
	return err
}

func encode(commit *engine.Commit) (_ rows, err error) {
	written := make(rows, len(commit.Entries)+len(commit.Records)+1)
	if commit.Head.Identity != "" {
		if written[headKey], err = json.Marshal(commit.Head); err != nil {
			return nil, err
		}
	}
	for name, value := range commit.Records {
		written[recordPrefix+name] = value
	}
	for key, change := range commit.Entries {
		if written[entryPrefix+recordpb.Key(key)], err = recordpb.Encode(change); err != nil {
			return nil, err
		}
	}
	return written, nil
}
