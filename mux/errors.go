package mux

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// describeError drops gRPC's wrapping, which tells an operator nothing.
func describeError(err error) string {
	if s, ok := status.FromError(err); ok && err != nil {
		switch err = errors.New(s.Message()); {
		case s.Code() == codes.Canceled:
			err = context.Canceled
		case s.Code() == codes.ResourceExhausted && strings.Contains(s.Message(), "larger than max"):
			err = fmt.Errorf("%w; set --max-message-size alike at both ends", err)
		}
	}
	switch {
	case err == nil:
		return ""
	case errors.Is(err, context.Canceled):
		return "the connection was closed"
	default:
		return err.Error()
	}
}

// toStatus is how the global ends a stream. It is never OK or Canceled, which a
// Kuma zone takes for its own shutdown and does not reconnect after.
func toStatus(err error) error {
	if code := status.Code(err); code == codes.Unauthenticated || code == codes.PermissionDenied {
		return err
	}
	return status.Error(codes.Unavailable, describeError(err))
}

func readError(err error) error {
	if errors.Is(err, io.EOF) {
		return errors.New("the peer closed a stream")
	}
	return err
}

// sendError hides the EOF of a send on a stream that has ended: the read beside it has the cause.
func (l *link) sendError(err error) error {
	if errors.Is(err, io.EOF) {
		<-l.ctx.Done()
		return context.Cause(l.ctx)
	}
	return err
}
