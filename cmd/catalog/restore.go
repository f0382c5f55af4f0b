package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/backfloe/backfloe/internal/actions/restore"
	"github.com/backfloe/backfloe/internal/app"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/base/when"
	"github.com/backfloe/backfloe/internal/cli/display"
	"github.com/backfloe/backfloe/internal/objstore"
)

// restoreCommand has the flags of `catalog restore`.
type restoreCommand struct {
	*command
	request                   restore.Request
	from, timestamp, timezone string
}

func newRestore() *cobra.Command {
	c := &restoreCommand{command: newCommand(&cobra.Command{
		Use:   "restore",
		Short: "Make a working warehouse from a backup",
		Long: `Make a working warehouse from a backup, at its original location or another, with history,
dropped tables, clones, guards and grants. The location must be empty. If the command stops, run it again:
it goes on, and until it has finished no server opens that location.

To take one table back in time, use rollback.`,
		Example: "  catalog restore --from s3://lake-backup/warehouse --to s3://lake-2/warehouse\n" +
			"  catalog restore --from ./backup --to ./drill --cut 1 --dry-run",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	})}
	flags := c.Flags()
	flags.StringVar(&c.from, "from", "", "The backup's `location`")
	flags.StringVar(&c.config.Warehouse, "to", "", "The new warehouse's `location`: s3://bucket/prefix or a folder")
	flags.Int64Var(&c.request.Cut, "cut", 0, "Restore the cut with this `number` (default: the newest)")
	flags.StringVar(&c.timestamp, "timestamp", "", "Restore the newest cut that was made by this `time`")
	flags.StringVar(&c.timezone, "timezone", "", "The `zone` of a timestamp that names none")
	flags.BoolVar(&c.request.AllowIncomplete, "allow-incomplete", false,
		"Go on even if the present state of some table can't be restored whole")
	flags.BoolVar(&c.request.DryRun, "dry-run", false, "Only check the location, and show which cut it would get")
	markRequestFields(flags, "from", "to", "cut", "timestamp", "timezone", "allow-incomplete", "dry-run")
	c.addJSONFlag()
	c.addSettings(app.Files, app.BackupStore)
	c.RunE = func(*cobra.Command, []string) error {
		ctx, finish := c.showProgress(c.asUser(""))
		result, err := c.run(ctx)
		finish()
		if err != nil {
			return err
		}
		return printResult(c.command, result, display.Restore)
	}
	return c.Command
}

func (c *restoreCommand) run(ctx context.Context) (_ *restore.Result, err error) {
	if c.from == "" || c.config.Warehouse == "" {
		return nil, problem.BadRequest.Errorf("restore needs both --from and --to").
			Hintf("Give the backup's location, and an empty one for the warehouse.")
	}
	if c.Flags().Changed("cut") && c.request.Cut < 1 {
		return nil, problem.BadRequest.Errorf("there is no cut %d", c.request.Cut).Hintf("Cuts are counted from 1.")
	}
	if c.timestamp != "" {
		if c.request.Time, err = when.ParseTime(c.timestamp, c.timezone); err != nil {
			return nil, err
		}
	}
	if c.request.From, err = c.openBackup(ctx, c.from); err != nil {
		return nil, err
	}
	if c.request.To, _, err = app.Locate(ctx, c.config); err != nil {
		return nil, err
	}
	inS3 := func(root string) bool { return strings.HasPrefix(root, objstore.SchemeS3) }
	c.request.SameStore = inS3(c.request.From.Root) == inS3(c.request.To.Root) && c.config.BackupEndpoint == ""
	return restore.Run(ctx, c.request)
}
