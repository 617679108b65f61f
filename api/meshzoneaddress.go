package api

// MeshZoneAddressType is the type of [MeshZoneAddress].
const MeshZoneAddressType Type = "MeshZoneAddress"

// MeshZoneAddress is where other zones dial a zone's ingress.
type MeshZoneAddress struct {
	Address string `json:"address" nonempty:"true"`
	Port    uint32 `json:"port" min:"1" max:"65535"`
}

// IsSpec implements [Spec].
func (*MeshZoneAddress) IsSpec() {}

func meshZoneAddressDescriptor() *Descriptor {
	return &Descriptor{
		Type: MeshZoneAddressType, Plural: "meshzoneaddresses", ShortName: "mza", MeshScoped: true, Namespaced: true,
		Flow:    FlowUp | FlowAcross,
		NewSpec: func() Spec { return &MeshZoneAddress{} },
		Effect:  "they dial it instead of the addresses that its zone's ingresses advertise",
	}
}
