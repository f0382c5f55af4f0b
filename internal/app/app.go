// Package app puts the parts together: the stores, the warehouse, its actions and its HTTP server.
// The root package and both commands start here.
package app

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/actions"
	"github.com/backfloe/backfloe/internal/actions/backups"
	"github.com/backfloe/backfloe/internal/actions/commandtable"
	"github.com/backfloe/backfloe/internal/actions/retention"
	"github.com/backfloe/backfloe/internal/actions/run"
	"github.com/backfloe/backfloe/internal/actions/vacuum"
	"github.com/backfloe/backfloe/internal/auth"
	"github.com/backfloe/backfloe/internal/auth/vending"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/base/setting"
	"github.com/backfloe/backfloe/internal/base/trace"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/objstore/local"
	"github.com/backfloe/backfloe/internal/objstore/s3"
	"github.com/backfloe/backfloe/internal/pasttable"
	"github.com/backfloe/backfloe/internal/server/metrics"
	"github.com/backfloe/backfloe/internal/server/webhook"
	"github.com/backfloe/backfloe/internal/warehouse"
)

// App is an open warehouse with everything that works on it.
type App struct {
	Warehouse *warehouse.Warehouse
	Services  actions.Services
	// Past makes the tables that show the past.
	Past *pasttable.Service
	// Authority is nil if nobody signs in.
	Authority *auth.Authority
	// Webhook is nil if there is none.
	Webhook *webhook.Sender

	cfg          Config
	clientConfig map[string]string
	metrics      *metrics.Metrics
	// vendor is nil if engines bring their own keys.
	vendor *vending.Vendor
}

// Open reads the warehouse's state. With Create it also proves that the store is safe to write to.
func Open(ctx context.Context, cfg Config) (*App, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	where, s3Store, err := Locate(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return open(ctx, cfg, where, s3Store)
}

// open is Open on stores that are connected already. s3Store is nil if no root is in S3.
func open(ctx context.Context, cfg Config, where warehouse.Config, s3Store *s3.Store) (*App, error) {
	setting.FillDefaults(&cfg)
	cfg.Logger = trace.Logger(cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)))
	cfg.setBudget()
	vendor, err := cfg.vendor(ctx, where, s3Store)
	if err != nil {
		return nil, err
	}
	backupTarget, err := cfg.backupTarget(ctx, where)
	if err != nil {
		return nil, err
	}
	counts := metrics.New()
	where.Store = counts.Store(where.Store)
	where.Observer = counts
	where.Logger = cfg.Logger
	where.FailSafe = *cfg.FailSafe
	// Where nobody signs in, everyone may do everything. Elsewhere a context needs an authorizer or auth.Trusted.
	where.Unrestricted = !Authenticates(cfg)
	opened, err := warehouse.Open(ctx, where)
	if err != nil {
		return nil, err
	}
	if cfg.Create {
		if err := prepare(ctx, opened); err != nil {
			_ = opened.Close(ctx) // It has no commit to wait for.
			return nil, err
		}
	}
	services := actions.NewServices(opened)
	services.Snapshots.MaxDiffBytes = cfg.MaxDiffBytes
	services.Rollback.MaxMergeBytes = cfg.MaxMergeBytes
	services.Vacuum = vacuum.New(opened, *cfg.FailSafe)
	services.Retention = retention.New(opened, *cfg.FailSafe, services.Vacuum.Upkeep)
	services.Retention.Doctor = services.Doctor
	services.Backups = backups.New(opened, backupTarget)
	services.Erase.Backups = services.Backups.Known
	counts.WatchBackups(services.Backups.Lag)
	services.Guards.MaxReadBytes = cfg.MaxGuardBytes
	opened.SetCommitHook(run.CommitHook(services.Guards))
	a := &App{
		Warehouse: opened, Services: services, cfg: cfg, metrics: counts, vendor: vendor,
		clientConfig: clientConfig(s3Store, opened.Root(), cfg.ClientS3Endpoint),
	}
	a.Past = pasttable.New(opened, services.Snapshots)
	commandtable.Add(a.Past, opened, a.Actions())
	a.observePipelines()
	a.openEvents(ctx)
	if Authenticates(cfg) {
		a.Authority = auth.New(opened, auth.Options{TokenLifetime: cfg.TokenLifetime, OIDC: cfg.oidc()})
	}
	return a, nil
}

// prepare fails only if there is nothing to serve, or it is never safe to. Each commit tries again what failed here.
func prepare(ctx context.Context, w *warehouse.Warehouse) error {
	switch err := w.Prepare(ctx); {
	case err == nil:
	case errors.Is(err, warehouse.ErrMoved):
		w.Logger().Error("every request is refused", "error", problem.From(err).WithHint())
	case errors.Is(err, objstore.ErrUnconditional), w.Log().Cached().Position == 0, ctx.Err() != nil:
		return err
	default:
		w.Logger().Warn("the store takes no writes, so only reads are served until it does", "error", err)
	}
	return nil
}

// Locate resolves the locations and connects to their stores, without reading. s3Store is nil if none is in S3.
func Locate(ctx context.Context, cfg Config) (_ warehouse.Config, s3Store *s3.Store, err error) {
	setting.FillDefaults(&cfg)
	roots := slices.Concat([]string{cfg.Warehouse}, cfg.AllowedRoots)
	for i, root := range roots {
		if roots[i], err = objstore.Root(root); err != nil {
			return warehouse.Config{}, nil, err
		}
	}
	stores := objstore.Registry{objstore.SchemeFile: local.New()}
	if slices.ContainsFunc(roots, inS3) {
		if s3Store, err = s3.New(ctx, s3.Options{KMSKey: cfg.KMSKey}); err != nil {
			return warehouse.Config{}, nil, err
		}
		stores[objstore.SchemeS3] = s3Store
	}
	return warehouse.Config{
		Root: roots[0], AllowedRoots: roots[1:], Store: objstore.Route(stores),
		Create: cfg.Create, MaxMetadataBytes: cfg.MaxMetadataBytes, Logger: cfg.Logger,
	}, s3Store, nil
}

// Actions is the table of actions, on this warehouse.
func (a *App) Actions() action.Table { return actions.List(a.Services).Observed(a.metrics.Action) }

// Close delivers the webhook's events and waits for the commits in flight, until ctx ends.
func (a *App) Close(ctx context.Context) error {
	if a.Webhook != nil {
		a.Warehouse.Log().AwaitQuiet(ctx)
		a.Webhook.Close(ctx)
	}
	return a.Warehouse.Close(ctx)
}

// Version is the version of Backfloe in this program, as the Go toolchain recorded it.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == "github.com/backfloe/backfloe" && strings.HasPrefix(module.Version, "v") {
				return module.Version
			}
		}
	}
	return "devel"
}
