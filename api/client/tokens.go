package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"

	"github.com/kds-mesh/kds/api/rest"
)

// CreateToken issues a token.
func (c *Client) CreateToken(ctx context.Context, request rest.TokenRequest) (rest.IssuedToken, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return rest.IssuedToken{}, err
	}
	return fetch[rest.IssuedToken](ctx, c, call{method: http.MethodPost, path: "/_tokens", body: body})
}

// Tokens lists the tokens that have not expired.
func (c *Client) Tokens(ctx context.Context) ([]rest.Token, error) {
	list, err := fetch[rest.Items[rest.Token]](ctx, c, get("/_tokens"))
	return list.Items, err
}

// RevokeToken makes a token invalid, and ends the streams that use it.
func (c *Client) RevokeToken(ctx context.Context, id string) error {
	_, _, err := c.do(ctx, call{method: http.MethodDelete, path: "/_tokens/" + url.PathEscape(id)})
	return err
}

// RotateKey signs further tokens with a new key. With revokeOld, the earlier keys and their tokens stop being valid.
func (c *Client) RotateKey(ctx context.Context, revokeOld bool) (rest.Rotation, error) {
	return fetch[rest.Rotation](ctx, c, call{method: http.MethodPost, path: "/_keys", query: url.Values{"revokeOld": {strconv.FormatBool(revokeOld)}}})
}

// CA returns, as PEM, the certificate of the authority that the process made for itself.
func (c *Client) CA(ctx context.Context) ([]byte, error) {
	body, _, err := c.do(ctx, get("/_ca"))
	return body, err
}
