package auth

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/backfloe/backfloe/internal/base/cache"
	"github.com/backfloe/backfloe/internal/base/caller"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/warehouse"
)

// DefaultTokenLifetime is how long a principal's token works.
const DefaultTokenLifetime = time.Hour

const verifiedCacheBytes = 8 << 20

// No error here quotes a token or a credential: clients log what they are told.
const signInHint = "Give the client a principal's NAME:SECRET as its credential, or a token from the OIDC provider."

var (
	errNoToken   = problem.NotAuthorized.Errorf("this catalog needs a bearer token").Hintf(signInHint)
	errBadToken  = problem.NotAuthorized.Errorf("the token is not one that this catalog accepts").Hintf(signInHint)
	errExpired   = problem.NotAuthorized.Errorf("the token has expired").Hintf("Sign in again.")
	errBadSecret = problem.NotAuthorized.Errorf("the name or the secret is wrong, or was revoked").
			Hintf("A credential is NAME:SECRET, from `catalog principal`.")
	errRevoked = problem.NotAuthorized.Errorf("the token's secret was rotated or revoked").
			Hintf("Sign in with the principal's current secret.")
)

// Options say how callers sign in.
type Options struct {
	TokenLifetime time.Duration
	// OIDC has no Issuer if only principals sign in.
	OIDC OIDC
}

// Authority checks and issues tokens.
type Authority struct {
	w        *warehouse.Warehouse
	lifetime time.Duration
	provider *provider
	// verified saves checking a signature at each request. It says nothing of revocation.
	verified *cache.Cache[string, *identity]
}

// identity is what a token says.
type identity struct {
	name string
	// session is the same in a token and its renewals. It is empty for someone who gave a secret.
	session string
	// until is when the token must be looked at again, which is no later than its expiry.
	until, expiry time.Time
	// A principal has the proof of its secret and that proof's hash. A provider's user brings its own grantees.
	proof, secretHash []byte
	grantees          []string
}

// New returns the authority of a warehouse. It does not call the provider yet.
func New(w *warehouse.Warehouse, opts Options) *Authority {
	a := &Authority{
		w: w, lifetime: cmp.Or(opts.TokenLifetime, DefaultTokenLifetime),
		verified: cache.New[string, *identity](verifiedCacheBytes),
	}
	if opts.OIDC.Issuer != "" {
		a.provider = newProvider(opts.OIDC, w.Now)
	}
	return a
}

// Authenticate returns ctx with the request's caller and their authorizer, held to a rule until Enforce sets another.
func (a *Authority) Authenticate(ctx context.Context, r *http.Request, rule Rule) (context.Context, error) {
	if rule.public {
		return a.withAuthorizer(ctx, &identity{name: caller.Anonymous}, rule), nil
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, errNoToken
	}
	return a.WithToken(ctx, token, rule)
}

// WithToken is Authenticate for a bearer token that came by another way, such as in a cookie.
// It replaces any authorizer that ctx has.
func (a *Authority) WithToken(ctx context.Context, token string, rule Rule) (context.Context, error) {
	who, err := a.identify(ctx, strings.TrimSpace(token))
	if err != nil {
		return nil, err
	}
	return a.withAuthorizer(ctx, who, rule), nil
}

func (a *Authority) withAuthorizer(ctx context.Context, who *identity, rule Rule) context.Context {
	return warehouse.WithAuthorizer(caller.Named(ctx, who.name), &authorizer{w: a.w, who: who, rule: rule})
}

// SignIn returns a token for a principal's secret. It works for Options.TokenLifetime.
func (a *Authority) SignIn(ctx context.Context, name, secret string) (token string, err error) {
	return a.issue(ctx, claimant(name, secret), errBadSecret)
}

// identify goes by this replica's memory, and reads the log only before it refuses. Whether the
// secret is still valid is checked again by Admit, on the state that the request itself reads.
func (a *Authority) identify(ctx context.Context, token string) (who *identity, err error) {
	now := a.w.Now()
	who, known := a.verified.Get(token)
	if !known || !now.Before(who.until) {
		if who, err = a.verify(ctx, token); err != nil {
			return nil, err
		}
		if !now.Before(who.until) {
			return nil, errExpired
		}
		a.verified.Add(token, who, int64(2*len(token)))
	}
	if DirectoryOf(a.w.Cached()).check(who, now.UnixMilli()) == nil {
		return who, nil
	}
	return who, a.confirm(ctx, who)
}

// confirm refuses an identity that the current state does not know.
func (a *Authority) confirm(ctx context.Context, who *identity) error {
	directory, err := a.currentDirectory(ctx)
	if err != nil {
		return err
	}
	return directory.check(who, a.w.Now().UnixMilli())
}

func (a *Authority) currentDirectory(ctx context.Context) (*Directory, error) {
	state, err := a.w.Read(Trusted(ctx))
	if err != nil {
		// The cause names the bucket, and this caller is not authenticated yet.
		a.w.Logger().ErrorContext(ctx, "cannot check a credential", "error", err)
		return nil, problem.ServiceUnavailable.Errorf("the catalog can't read its store to check the credential").
			Hintf("See the server's log, and try again.")
	}
	return DirectoryOf(state), nil
}

func (a *Authority) verify(ctx context.Context, token string) (*identity, error) {
	if own := parseOwn(token); own != nil {
		return a.verifyOwn(ctx, own)
	}
	if a.provider == nil {
		return nil, errBadToken
	}
	return a.provider.verify(ctx, token)
}

// CheckProvider reports whether the OIDC provider, if there is one, can be reached now.
func (a *Authority) CheckProvider(ctx context.Context) (err error) {
	if a.provider != nil {
		_, err = a.provider.verifier(ctx)
	}
	return err
}

// ProviderEndpoint is where users sign in to the OIDC provider, which there must be. It comes from the
// discovery that tokens are checked by, so unauthenticated callers can't flood the provider.
func (a *Authority) ProviderEndpoint(ctx context.Context) (oauth2.Endpoint, error) {
	found, err := a.provider.verifier(ctx)
	if err != nil {
		return oauth2.Endpoint{}, err
	}
	return found.endpoint, nil
}
