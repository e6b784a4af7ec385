// Package remote is the operation that posts rows to a function behind a URL.
package remote

import (
	"net/http"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/trpipe/trpipe/format"
	"github.com/trpipe/trpipe/internal/command"
	"github.com/trpipe/trpipe/internal/retry"
	"github.com/trpipe/trpipe/internal/transform"
	"github.com/trpipe/trpipe/internal/transform/function"
)

const (
	urlVariable   = "TR_FUNCTION"
	rowsInRequest = 500
	mostRedirects = 5
)

// Definition describes the operation.
func Definition() transform.Definition {
	return transform.Definition{
		Part: command.Part{
			Names: []string{"http"}, Args: "[URL]",
			Summary: "post rows to a function, as a JSON list",
			Guarantee: function.Guarantee + "\nThe answer is a list of messages, each with the seq that it came with. A request may be repeated.\n" +
				"Without a URL it uses " + urlVariable + ".",
			Examples: []string{"tr-read pg | tr-map http https://fn.example/enrich --header-env AUTH | tr-write ch"},
			Flags: slices.Concat(function.Flags(4, time.Minute, "one request"), function.WireFlags(rowsInRequest), []cli.Flag{
				&cli.StringSliceFlag{Name: "header", Usage: "send the header `'NAME: VALUE'`; repeatable"},
				&cli.StringSliceFlag{Name: "header-env", Usage: "send the headers in `VARIABLE`, one to a line; repeatable"},
				&cli.StringSliceFlag{Name: "header-file", Usage: "send the headers in `FILE`, one to a line; repeatable"},
				&cli.DurationFlag{Name: "retry-for", Value: 5 * time.Minute, Usage: "keep trying a request that fails for `TIME`"},
			}),
		},
		Rejects: true,
		Open:    open,
	}
}

func open(config transform.Config) (transform.Operation, error) {
	flags := config.Call.Flags
	to, err := parseEndpoint(config.Call)
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = flags.Int("jobs")
	client := &http.Client{Transport: transport, Timeout: flags.Duration("timeout"), CheckRedirect: checkRedirect}
	return function.Open(config, function.Kind{
		Name: "http", Rows: flags.Int("batch"), Bytes: format.BatchSize,
		New: func() (function.Function, error) {
			return &poster{
				endpoint: to, client: client, stopping: config.Stopping, setsAside: flags.IsSet("rejects"),
				backoff: retry.Backoff{Patience: flags.Duration("retry-for"), Warn: config.Warn},
				growth:  int64(flags.Int("max-response")) << 20, mostRows: 2 * flags.Int("batch"),
			}, nil
		},
	})
}

// checkRedirect lets rows and credentials go only where the user sent them, and only as a POST.
func checkRedirect(next *http.Request, earlier []*http.Request) error {
	first := earlier[0].URL
	if next.URL.Scheme != first.Scheme || next.URL.Host != first.Host || next.Method != http.MethodPost || len(earlier) > mostRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}
