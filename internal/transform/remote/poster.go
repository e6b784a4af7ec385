package remote

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/trpipe/trpipe/internal/fault"
	"github.com/trpipe/trpipe/internal/retry"
	"github.com/trpipe/trpipe/internal/transform/function"
)

// reasonSize is how much of a refusal is read, and reasonShown how much of that is shown once it is scrubbed.
const reasonSize, reasonShown = 64 << 10, 200

// fewestRows is as far as a 413 shrinks the requests that follow it.
const fewestRows = 16

// poster makes one request at a time.
type poster struct {
	*endpoint
	client   *http.Client
	backoff  retry.Backoff
	stopping context.Context
	// setsAside says that the run goes on after a refused row, so that each must be found.
	setsAside bool
	// growth is how much longer than its request a response may be.
	growth int64
	// mostRows shrinks to what the server has room for.
	mostRows int
	wire     function.Wire
}

// refusal is a status that some of the rows may be to blame for.
type refusal struct {
	error
	tooLarge bool
}

// Call implements function.Function.
func (p *poster) Call(ctx context.Context, messages []function.Message) error {
	for len(messages) > 0 {
		count := min(len(messages), p.mostRows)
		if err := p.bisect(ctx, messages[:count]); err != nil {
			return err
		}
		messages = messages[count:]
	}
	return nil
}

// bisect posts messages, and halves them for as long as they are refused.
func (p *poster) bisect(ctx context.Context, messages []function.Message) error {
	// After a signal, a request may finish but is not tried again.
	err := p.backoff.Do(p.stopping, func() error { return p.post(ctx, messages) })
	refused, isRefusal := errors.AsType[*refusal](err)
	switch {
	case !isRefusal:
		return err
	case len(messages) == 1 && p.setsAside:
		messages[0].Answer = function.Answer{Err: err}
		return nil
	case len(messages) == 1:
		return messages[0].Fault(-1, err)
	}
	half := (len(messages) + 1) / 2
	if refused.tooLarge {
		// One large row must not make all later requests tiny.
		p.mostRows = min(p.mostRows, max(half, fewestRows))
	}
	if err := p.bisect(ctx, messages[:half]); err != nil {
		return err
	}
	return p.bisect(ctx, messages[half:])
}

func (p *poster) post(ctx context.Context, messages []function.Message) (err error) {
	// The transport may still be reading a body after it has the response, so none is reused.
	body := []byte{'['}
	for i := range messages {
		if body, err = p.wire.Append(body, &messages[i].Source, i); err != nil {
			return err
		}
		body = append(body, ',')
	}
	body[len(body)-1] = ']'
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url, bytes.NewReader(body))
	if err != nil {
		return p.networkFailure(err)
	}
	request.Header, request.Host = p.headers.Clone(), p.headers.Get("Host")
	response, err := p.client.Do(request)
	if err != nil {
		return p.networkFailure(err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return p.statusFailure(response)
	}
	length, err := p.wire.Read(response.Body, messages, function.NewAllowance(int64(len(body))+p.growth))
	switch {
	case errors.Is(err, function.ErrBroken):
		return p.networkFailure(err)
	case err != nil:
		return fault.NeedsPerson("http %s: its response: %w", p.name, err)
	case length == 0:
		return fault.NeedsPerson("http %s: its response is empty: to drop every row, answer []", p.name)
	}
	return nil
}

func (p *poster) networkFailure(err error) error {
	// This wrapper quotes the URL.
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	reason := p.scrub(err.Error())
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		reason = "no answer within --timeout"
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
		return fault.NeedsPerson("http %s: %s", p.name, reason)
	}
	return fault.TryAgain("http %s: %s", p.name, reason)
}

func (p *poster) statusFailure(response *http.Response) error {
	code := response.StatusCode
	status := fmt.Sprintf("http %s answered %d %s", p.name, code, http.StatusText(code))
	switch code {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired:
		return fault.NeedsPerson("%s: check its credentials, which --header-env can give", status)
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusGone, http.StatusUnsupportedMediaType:
		return fault.NeedsPerson("%s: the URL must take a POST of JSON", status)
	}
	switch {
	case code < 400:
		return fault.NeedsPerson("%s: only a 307 or 308 redirect to the same host is followed, so give the final URL", status)
	case code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout:
		return &retry.Later{Err: fault.TryAgain("%s", status), Pause: retryAfter(response.Header.Get("Retry-After"))}
	}
	// The body can quote a row, so it is shown only in the error of one, which a chain that masks conceals.
	said, _ := io.ReadAll(io.LimitReader(response.Body, reasonSize)) // the status is reason enough
	reason := strings.Join(strings.Fields(p.scrub(string(said))), " ")
	return &refusal{error: fmt.Errorf("%s: %.*q", status, reasonShown, reason), tooLarge: code == http.StatusRequestEntityTooLarge}
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(header); err == nil {
		return time.Until(at)
	}
	return 0
}
