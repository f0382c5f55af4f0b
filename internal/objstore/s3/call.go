package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/cenkalti/backoff/v5"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/backfloe/backfloe/internal/objstore"
)

// slowestBytesPerSecond is the transfer rate that time-outs allow for.
const slowestBytesPerSecond = 256 << 10

// maxThrottledAttempts take about half a minute.
const maxThrottledAttempts = 11

var (
	errTimedOut = errors.New("S3 did not answer in time")
	// S3 sends the 200 for slow work before it is done, and the SDK takes a reply that ends there for a success.
	errNoResult = errors.New("the reply has no result")
)

// request is one request to S3, with what its errors need to say.
type request struct {
	permission string // the IAM action it needs
	object     address
	source     string // what a copy reads
	size       int64  // bytes moved, if known beforehand
	// once is for Create, which must never be sent again.
	once bool
	// bulk calls come in numbers that S3 throttles until it has scaled, and no commit waits for them.
	bulk bool
}

// attempt sends the request. It calls allow on learning how many bytes are to come.
type attempt func(ctx context.Context, allow func(size int64)) error

// do runs a call until it succeeds, fails for good or runs out of attempts.
func (s *Store) do(ctx context.Context, call request, run attempt) error {
	growStack(0)
	mayHaveLanded := false
	return objstore.Retry(ctx, func(n int) error {
		region := s.regionOf(call.object.bucket)
		err := s.try(ctx, call, run)
		// The wrong region did nothing with the request, so even a Create can go to the right one.
		if s.learnRegion(ctx, call.object.bucket, region, err) {
			err = s.try(ctx, call, run)
		}
		if err == nil || errors.Is(err, objstore.ErrTooLarge) {
			return backoff.Permanent(err)
		}
		if ctx.Err() != nil {
			return backoff.Permanent(fmt.Errorf("%s: %w", call.object.location, ctx.Err()))
		}
		outcome, err := s.explain(call, err)
		mayHaveLanded = mayHaveLanded || outcome == unknown
		switch {
		case (outcome == unknown || outcome == unsent) && n < call.attempts(err):
			return err
		case outcome == answered || mayHaveLanded:
			return backoff.Permanent(err)
		}
		return backoff.Permanent(objstore.Rejected(err))
	})
}

// send is do for an operation that streams no body. A reply that fails hasResult counts as a failed attempt.
func send[Input, Output any](
	ctx context.Context, s *Store, call request, hasResult func(*Output) bool,
	operation func(context.Context, *Input, ...func(*awss3.Options)) (*Output, error), input *Input,
) (out *Output, err error) {
	err = s.do(ctx, call, func(ctx context.Context, _ func(int64)) (err error) {
		out, err = operation(ctx, input)
		if err == nil && hasResult != nil && !hasResult(out) {
			return errNoResult
		}
		return err
	})
	return out, err
}

// attempts is how many the call gets, if the last one failed with err.
func (c request) attempts(err error) int {
	switch _, code, _ := reply(err); {
	case c.once:
		return 1
	case c.bulk && code == "SlowDown":
		return maxThrottledAttempts
	}
	return objstore.MaxAttempts
}

func (s *Store) try(ctx context.Context, call request, run attempt) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(s.timeoutFor(call.size), func() { cancel(errTimedOut) })
	defer timer.Stop()
	// Asking first, from the cache, tells a lack of credentials from a failure of the request.
	if _, err := s.config.Credentials.Retrieve(ctx); err != nil {
		return credentialsError{err}
	}
	err := run(ctx, func(size int64) { timer.Reset(s.timeoutFor(size)) })
	if err != nil && errors.Is(context.Cause(ctx), errTimedOut) {
		return errTimedOut
	}
	return err
}

func (s *Store) timeoutFor(size int64) time.Duration {
	return s.timeout + time.Duration(size/slowestBytesPerSecond)*time.Second
}

type credentialsError struct{ error }

// outcome is what a failed attempt says about the request.
type outcome int

const (
	unknown  outcome = iota // it may have landed; try again
	unsent                  // it never left; try again
	refused                 // it did nothing, and would do nothing again
	answered                // the error is the answer, such as objstore.ErrNotFound
)

// reply returns the status and error code of S3's answer, or zero values if there was none.
func reply(err error) (status int, code string, header http.Header) {
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && response.Response != nil {
		status, header = response.Response.StatusCode, response.Response.Header
	}
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		code = api.ErrorCode()
	}
	return status, code, header
}

func (s *Store) explain(call request, err error) (outcome, error) {
	location := call.object.location
	status, code, _ := reply(err)
	switch {
	case status == http.StatusNotFound && (code == "NoSuchKey" || code == "NoSuchVersion"):
		return answered, objstore.NotFound(location)
	case status == http.StatusPreconditionFailed && call.once:
		return answered, objstore.AlreadyExists(location)
	case status == http.StatusNotImplemented && call.once:
		return refused, fmt.Errorf("%s: %w: %w", location, objstore.ErrUnconditional, err)
	case status == http.StatusMethodNotAllowed && call.permission == mayList:
		return refused, fmt.Errorf("%s: %w (%w)", location, objstore.ErrNoListing, err)
	case code == "InvalidObjectState", code == "ObjectNotInActiveTierError":
		return refused, fmt.Errorf("%s: %w: thaw it with aws s3api restore-object (%w)",
			cmp.Or(call.source, location), objstore.ErrArchived, err)
	case isRefusal(status, code):
		err = fmt.Errorf("%s: %s (%w)", location, s.advice(call, status, code), err)
		if code == "AccessDenied" {
			err = objstore.Denied(err)
		}
		return refused, err
	}
	if cause, ok := errors.AsType[credentialsError](err); ok {
		return refused, fmt.Errorf("%s: no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "+
			"or AWS_PROFILE (%w)", location, cause.error)
	}
	if cause, ok := errors.AsType[unsentError](err); ok {
		return unsent, fmt.Errorf("%s: cannot connect to S3: check the endpoint and the network (%w)", location,
			cause.error)
	}
	return unknown, fmt.Errorf("%s: %w", location, err)
}

func isRefusal(status int, code string) bool {
	switch code {
	case "RequestTimeout", "IncompleteBody", "BadDigest", "XAmzContentSHA256Mismatch", "SlowDown",
		"ThrottlingException", "KMS.ThrottlingException":
		return false
	}
	const clientClosedRequest = 499 // from MinIO and nginx
	switch status {
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests, clientClosedRequest:
		return false
	}
	return status >= 300 && status < 500 || status == http.StatusNotImplemented
}

func (s *Store) advice(call request, status int, code string) string {
	switch code {
	case "NoSuchBucket":
		return fmt.Sprintf("the bucket %q does not exist: create it, or check its name and the endpoint",
			call.object.bucket)
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "ExpiredToken":
		return "S3 does not accept the credentials: check or renew them"
	case "RequestTimeTooSkewed":
		return "this machine's clock is too far from S3's: set it right"
	}
	switch {
	case status < 400 || code == "AuthorizationHeaderMalformed":
		return fmt.Sprintf("the bucket is not served here: check the endpoint, or leave it out on AWS. "+
			"The region tried was %s", s.regionOf(call.object.bucket))
	case status == http.StatusForbidden:
		return fmt.Sprintf("access is denied: allow %s there, and s3:ListBucket on the bucket", call.permission)
	case status == http.StatusNotFound && code != "NoSuchUpload":
		return "the answer is not one of S3's: check the endpoint"
	}
	return "S3 refused the request"
}
