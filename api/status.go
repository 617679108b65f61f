package api

// ConditionStatus is the status of a type that reports nothing but conditions.
type ConditionStatus struct {
	Conditions []Condition `json:"conditions,omitempty"`
}

// IsSpec implements [Spec].
func (*ConditionStatus) IsSpec() {}

func (d *Descriptor) withConditions() *Descriptor {
	d.NewStatus = func() Spec { return &ConditionStatus{} }
	return d
}
