package app

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"

	"github.com/backfloe/backfloe/internal/actions/backups"
	"github.com/backfloe/backfloe/internal/base/problem"
	"github.com/backfloe/backfloe/internal/objstore"
	"github.com/backfloe/backfloe/internal/objstore/local"
	"github.com/backfloe/backfloe/internal/objstore/s3"
	"github.com/backfloe/backfloe/internal/warehouse"
)

// LocateBackup resolves a backup's location as a person types it, and connects to its store with the BackupStore
// settings. It sends no request.
func LocateBackup(ctx context.Context, cfg Config, location string) (_ objstore.Store, root string, err error) {
	if root, err = objstore.Root(location); err != nil {
		return nil, "", err
	}
	if !inS3(root) {
		return local.New(), root, nil
	}
	options := s3.Options{
		Endpoint: cfg.BackupEndpoint, Region: cfg.BackupRegion, Profile: cfg.BackupProfile, KMSKey: cfg.BackupKMSKey,
	}
	id, secret := strings.TrimSpace(cfg.BackupAccessKeyID), strings.TrimSpace(cfg.BackupSecretAccessKey)
	if (id == "") != (secret == "") {
		return nil, "", problem.BadRequest.Errorf("the backup's access key needs both its id and its secret").
			Hintf("Set BACKFLOE_BACKUP_ACCESS_KEY_ID and BACKFLOE_BACKUP_SECRET_ACCESS_KEY.")
	}
	if id != "" {
		options.Credentials = credentials.NewStaticCredentialsProvider(id, secret, "")
	}
	store, err := s3.New(ctx, options)
	if role := strings.TrimSpace(cfg.BackupRole); err == nil && role != "" {
		options.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(store.STS(), role))
		store, err = s3.New(ctx, options)
	}
	if err != nil {
		return nil, "", err
	}
	return store, root, nil
}

// backupTarget is the zero Target if no backup is set.
func (c Config) backupTarget(ctx context.Context, where warehouse.Config) (target backups.Target, err error) {
	if c.BackupTo == "" {
		return target, nil
	}
	target.Keep = c.BackupKeep
	if target.Store, target.Root, err = LocateBackup(ctx, c, c.BackupTo); err != nil {
		return target, err
	}
	return target, target.Check(append([]string{where.Root}, where.AllowedRoots...)...)
}
