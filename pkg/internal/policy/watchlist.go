package policy

import (
	"iter"
	"slices"
)

// Topics are lists that many results may share, and none may change. A topic may be in several.
type Topics [][]Topic

// All yields the topics of each list.
func (t Topics) All() iter.Seq[Topic] {
	return func(yield func(Topic) bool) {
		for _, list := range t {
			for _, topic := range list {
				if !yield(topic) {
					return
				}
			}
		}
	}
}

// Equal is true only of the same lists in the same order.
func (t Topics) Equal(other Topics) bool { return slices.EqualFunc(t, other, slices.Equal) }

// Watchlist says who depends on each topic.
type Watchlist[W comparable] map[Topic]map[W]struct{}

// Add lists a watcher under some topics.
func (l Watchlist[W]) Add(watcher W, topics Topics) {
	for topic := range topics.All() {
		watchers := l[topic]
		if watchers == nil {
			watchers = map[W]struct{}{}
			l[topic] = watchers
		}
		watchers[watcher] = struct{}{}
	}
}

// Remove is the reverse of Add.
func (l Watchlist[W]) Remove(watcher W, topics Topics) {
	for topic := range topics.All() {
		watchers := l[topic]
		if delete(watchers, watcher); len(watchers) == 0 {
			delete(l, topic)
		}
	}
}
