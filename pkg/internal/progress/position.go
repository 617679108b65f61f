package progress

import "github.com/kds-mesh/kds/api"

// Position returns what Advance has been told, and a channel that is closed when it is told more.
func (m *Mark) Position() (read, wrote api.Revision, moved <-chan struct{}) {
	moved = m.moved.Next()
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.read, m.wrote, moved
}
