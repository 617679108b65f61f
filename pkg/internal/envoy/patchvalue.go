package envoy

import (
	"encoding/json"
	"errors"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kds-mesh/kds/api"
	"github.com/kds-mesh/kds/internal/envoyproto"
	"github.com/kds-mesh/kds/pkg/internal/plain"
)

// Each copy can double a document.
const maxPatchedBytes = 4 << 20

// parsed reads the value of a modification, which may be only a part of a message.
func parsed[M proto.Message](content api.PatchContent) (message M, err error) {
	message = message.ProtoReflect().Type().New().Interface().(M)
	return message, envoyproto.Parse([]byte(*content.Value), message).Err()
}

func newMessage[M proto.Message](content api.PatchContent) (M, error) {
	message, err := parsed[M](content)
	if err != nil {
		return message, err
	}
	return message, checkPatched(message)
}

func editedResource[M resourceMessage](message M, content api.PatchContent) (M, error) {
	var part proto.Message
	if content.Value != nil {
		value, err := parsed[M](content)
		if err != nil {
			return nil, err
		}
		part = value
	}
	result, err := edited(message, part, content.JSONPatches)
	if err != nil {
		return nil, err
	}
	return result.(M), nil
}

// edited returns a copy with a part merged in or, for nil, with JSON patches applied.
func edited(message, part proto.Message, patches []api.JSONPatch) (proto.Message, error) {
	if part != nil {
		message = proto.Clone(message)
		clearWholeValues(message.ProtoReflect(), part.ProtoReflect())
		proto.Merge(message, part)
		return message, checkPatched(message)
	}
	document, err := protojson.Marshal(message)
	if err != nil {
		return nil, err
	}
	for i, patch := range patches {
		if document, err = applyJSONPatch(document, patch); err != nil {
			// The library's error could quote a key.
			return nil, fmt.Errorf("jsonPatches[%d]: cannot %s at %s", i, patch.Op, patch.Path)
		}
	}
	message = message.ProtoReflect().New().Interface()
	if err := envoyproto.Parse(document, message).Err(); err != nil {
		return nil, err
	}
	return message, checkPatched(message)
}

// clearWholeValues makes a merge replace durations, wrappers and typed configs, or 0s and false would change nothing.
func clearWholeValues(base, part protoreflect.Message) {
	part.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil, field.IsList(), field.IsMap(), !base.Has(field):
		case field.Message().FullName().Parent() == "google.protobuf" && field.Message().Name() != "Struct":
			base.Clear(field)
		default:
			clearWholeValues(base.Mutable(field).Message(), value.Message())
		}
		return true
	})
}

// applyJSONPatch also replaces what is absent: a field at its default is, and Kuma sets some that kds does not.
func applyJSONPatch(document []byte, patch api.JSONPatch) ([]byte, error) {
	text, err := json.Marshal([]api.JSONPatch{patch})
	if err != nil {
		return nil, err
	}
	operations, err := jsonpatch.DecodePatch(text)
	if err != nil {
		return nil, err
	}
	patched, err := operations.ApplyWithOptions(document, &jsonpatch.ApplyOptions{
		SupportNegativeIndices: true, AllowMissingPathOnRemove: true, EnsurePathExistsOnAdd: true,
	})
	if patch.Op == "replace" && errors.Is(err, jsonpatch.ErrMissing) {
		patch.Op = "add"
		return applyJSONPatch(document, patch)
	}
	if err == nil && len(patched) > maxPatchedBytes {
		return nil, errors.New("too large")
	}
	return patched, err
}

// checkPatched also finds a subscription that the zone would never answer.
func checkPatched(message proto.Message) error {
	err := envoyproto.Validate(message).Err()
	envoyproto.Visit(message, func(part proto.Message) bool {
		reference, source := envoyproto.Subscription(part)
		_, isDestination := plain.ParseDestination(reference.Name)
		if source != nil && err == nil && (source.GetAds() == nil || reference.Type == envoyproto.Endpoints && !isDestination) {
			err = fmt.Errorf("%q would come over %s from elsewhere than the mesh; write it in place", reference.Name, reference.Type)
		}
		return false
	})
	return err
}
