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
	h.each(f, func(f field, header Header) { checkHeaderValue(f.at("value"), header.Value) })
}

func (h AddedHeaders) each(f field, check func(field, Header)) {
	for i, header := range h.Set {
		check(f.at("set").index(i), header)
	}
	for i, header := range h.Add {
		check(f.at("add").index(i), header)
	}
}
