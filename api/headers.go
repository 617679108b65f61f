package api

// AddedHeaders are headers that a proxy puts in a message of its own.
type AddedHeaders struct {
	Set []Header `json:"set,omitzero"`
	Add []Header `json:"add,omitzero"`
}

func (h AddedHeaders) check(f field) {
	if max(len(h.Set), len(h.Add)) > maxHeaderEdits {
		f.invalidf("set and add may each name at most %d headers", maxHeaderEdits)
	}
}
