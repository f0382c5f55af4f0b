package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/backfloe/backfloe/internal/action"
	"github.com/backfloe/backfloe/internal/actions/backups"
	"github.com/backfloe/backfloe/internal/app"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/base/setting"
	"github.com/backfloe/backfloe/internal/cli/display"
	"github.com/backfloe/backfloe/internal/warehouse/backup"
)

// addBackupFlags adds the backup's settings to every action, since any recovery may take files from it. Only the help
// of backup shows them.
func (c *actionCommand) addBackupFlags() {
	settings := pflag.NewFlagSet("", pflag.ContinueOnError)
	settings.SortFlags = false
	setting.Add(settings, &c.config, app.Backups, app.BackupStore)
	settings.VisitAll(func(flag *pflag.Flag) { flag.Hidden = c.action.Name != backups.Name })
	c.Flags().AddFlagSet(settings)
	if c.action.Name != backups.Name {
		return
	}
	c.addSettings(app.Vacuums)
	// It is no field of the request, which would let a caller choose where a server sends the warehouse.
	c.Flags().StringVar(&c.backupTo, "to", "", "Short for --backup-to `location`; it goes with --warehouse")
	markRequestFields(c.Flags(), "to")
	c.MarkFlagsMutuallyExclusive("to", "backup-to")
}

// applyBackupFlags applies --to. It refuses the backup's flags in a call to a server, which has its own settings.
func (c *actionCommand) applyBackupFlags() error {
	if c.backupTo != "" {
		c.config.BackupTo = c.backupTo
	}
	if given := c.backupTo != "" || c.Flags().Changed("backup-to") || c.Flags().Changed("backup-keep"); given &&
		!c.worksOnBucket() {
		return problem.BadRequest.Errorf("a server's backup is among its own settings").
			Hintf("Add --warehouse to work straight on the bucket, or give --backup-to to `catalog serve`.")
	}
	return nil
}

// onlyBacksUp reports whether a request changes nothing in the warehouse that a person should agree to.
func onlyBacksUp(act action.Action, request action.Request) bool {
	return act.Name == backups.Name && !request.Has("forget")
}

func (c *command) openBackup(ctx context.Context, location string) (*backup.Backup, error) {
	store, root, err := app.LocateBackup(ctx, c.config, location)
	if err != nil {
		return nil, err
	}
	return backup.Open(ctx, store, root)
}

func (c *command) verifyBackup(location string, cut int64) error {
	opened, err := c.openBackup(c.Context(), location)
	if err != nil {
		return err
	}
	ctx, finish := c.showProgress(c.Context())
	report, err := backups.Verify(ctx, opened, cut)
	finish()
	if err != nil {
		return err
	}
	if err := printResult(c, report, display.BackupVerification); err != nil {
		return err
	}
	return failedCheck("backup", len(report.Problems)+report.Unlisted)
}
