package main

import (
	"github.com/spf13/cobra"

	"github.com/backfloe/backfloe/internal/actions/verify"
	"github.com/backfloe/backfloe/internal/app"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/cli/display"
	"github.com/backfloe/backfloe/internal/warehouse"
	"github.com/backfloe/backfloe/rollback"
)

// newBucketCommand is for a command that works only straight on the warehouse.
func newBucketCommand(definition *cobra.Command) *command {
	c := newCommand(definition)
	c.Args, c.ValidArgsFunction = cobra.NoArgs, cobra.NoFileCompletions
	c.Flags().StringVar(&c.config.Warehouse, "warehouse", "",
		"The warehouse's `location`: s3://bucket/prefix or a folder")
	c.addJSONFlag()
	c.addSettings(app.Files)
	return c
}

func (c *command) locate() (warehouse.Config, error) {
	if c.config.Warehouse == "" {
		return warehouse.Config{}, problem.BadRequest.Errorf("%s needs a warehouse", c.Name()).
			Hintf("Add --warehouse s3://bucket/prefix or a folder, or set BACKFLOE_WAREHOUSE.")
	}
	where, _, err := app.Locate(c.Context(), c.config)
	return where, err
}

func newVerify() *cobra.Command {
	c := newBucketCommand(&cobra.Command{
		Use:   "verify",
		Short: "Check a warehouse or a backup for damage",
		Long: `Check the log from its first entry, each checkpoint and history page against the log, and every
current metadata file. It writes nothing, and is safe beside running servers.

With --backup it checks one cut of a backup, files included, and needs no warehouse.

The exit code is 4 if it finds damage.`,
		Example: "  catalog verify --warehouse s3://lake/warehouse\n" +
			"  catalog verify --warehouse ./warehouse --files --json",
	})
	var opts verify.Options
	c.Flags().BoolVar(&opts.Files, "files", false,
		"Also check that every snapshot's manifests, data files and delete files are there")
	var backupAt string
	var cut int64
	c.Flags().StringVar(&backupAt, "backup", "", "Check the backup at this `location`, and not a warehouse")
	c.Flags().Int64Var(&cut, "cut", 0, "The `number` of the backup's cut to check (default: the newest)")
	markRequestFields(c.Flags(), "backup", "cut")
	c.addSettings(app.BackupStore)
	c.MarkFlagsMutuallyExclusive("backup", "warehouse")
	c.RunE = func(*cobra.Command, []string) error {
		if c.Flags().Changed("backup") {
			return c.verifyBackup(backupAt, cut)
		}
		if cut != 0 {
			return problem.BadRequest.Errorf("only a backup has cuts").Hintf("Add --backup, or leave out --cut.")
		}
		where, err := c.locate()
		if err != nil {
			return err
		}
		ctx, finish := c.showProgress(c.Context())
		report, err := verify.Run(ctx, where, opts)
		finish()
		if err != nil {
			return err
		}
		if err := printResult(c, report, display.Verification); err != nil {
			return err
		}
		return failedCheck("warehouse", len(report.Problems)+report.Unlisted)
	}
	return c.Command
}

func failedCheck(what string, problems int) error {
	if problems == 0 {
		return nil
	}
	return reportedError{problem.Conflict.Errorf("the %s is damaged (problems found: %d)", what, problems)}
}

func newRepair() *cobra.Command {
	c := newBucketCommand(&cobra.Command{
		Use:   "repair",
		Short: "Get a damaged warehouse working again",
		Long: `Put lost log entries and payloads back from the bucket's versions. Then rewrite damaged
checkpoints, history pages and metadata files from the log, and put stand-ins in place of the entries that are still
lost. Whatever those replace is first copied to _backfloe/quarantine/.

A stand-in accepts a loss. If a backup still has the entry, put that back instead.
Stop the servers before a repair of the log, and start them again afterwards.`,
		Example: "  catalog repair --warehouse s3://lake/warehouse --dry-run",
	})
	var dryRun bool
	c.Flags().BoolVar(&dryRun, "dry-run", false, "Only show the plan")
	c.addYesFlag()
	c.RunE = func(*cobra.Command, []string) error {
		where, err := c.locate()
		if err != nil {
			return err
		}
		ctx, finish := c.showProgress(c.asUser(""))
		repair, err := verify.Plan(ctx, where)
		finish()
		if err == nil && repair.Status == rollback.Planned && !dryRun {
			err = confirmAndApply(c.asUser(""), c, repair, display.Repair)
		}
		if err != nil {
			return err
		}
		if err := printResult(c, repair, display.Repair); err != nil || repair.Status == rollback.Planned {
			return err
		}
		return failedCheck("warehouse", len(repair.Problems))
	}
	return c.Command
}
