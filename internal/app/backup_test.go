package app

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/backfloe/backfloe/internal/base/problem"
)

const backupRole = "arn:aws:iam::000000000000:role/backup"

// signers stands for S3 and STS on loopback, and notes which key signed each request.
type signers struct {
	mu       sync.Mutex
	requests []string
}

func (s *signers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	key, _, _ := strings.Cut(credential, "/")
	role := r.FormValue("RoleArn")
	if role == "" {
		s.requests = append(s.requests, key+" reads")
		return
	}
	s.requests = append(s.requests, key+" assumes "+role)
	if role != backupRole {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>role-key</AccessKeyId>
		<SecretAccessKey>secret</SecretAccessKey><SessionToken>token</SessionToken><Expiration>%s</Expiration>
		</Credentials></AssumeRoleResult></AssumeRoleResponse>`, time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
}

func TestTheBackupIsReachedWithItsProfileAndRole(t *testing.T) {
	mock := &signers{}
	server := httptest.NewServer(mock)
	t.Cleanup(server.Close)
	profiles := filepath.Join(t.TempDir(), "credentials")
	require.NoError(t, os.WriteFile(profiles,
		[]byte("[offsite]\naws_access_key_id = profile-key\naws_secret_access_key = secret\n"), 0o600))
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "warehouse-key", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_SESSION_TOKEN": "",
		"AWS_PROFILE": "", "AWS_SHARED_CREDENTIALS_FILE": profiles, "AWS_CONFIG_FILE": os.DevNull,
		"AWS_ENDPOINT_URL": server.URL, "AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true",
	} {
		t.Setenv(name, value)
	}
	readTwice := func(profile, role string) (requests []string, err error) {
		cfg := Config{BackupEndpoint: server.URL, BackupProfile: profile, BackupRole: role}
		store, root, err := LocateBackup(t.Context(), cfg, "s3://offsite/lake")
		for i := 0; i < 2 && err == nil; i++ {
			_, err = store.Get(t.Context(), root+"/file", 1)
		}
		mock.mu.Lock()
		defer mock.mu.Unlock()
		requests, mock.requests = mock.requests, nil
		return requests, err
	}

	for _, c := range []struct {
		profile, role string
		want          []string
	}{
		{"", "", []string{"warehouse-key reads", "warehouse-key reads"}},
		{"offsite", "", []string{"profile-key reads", "profile-key reads"}},
		{"", backupRole, []string{"warehouse-key assumes " + backupRole, "role-key reads", "role-key reads"}},
		{"offsite", backupRole, []string{"profile-key assumes " + backupRole, "role-key reads", "role-key reads"}},
	} {
		requests, err := readTwice(c.profile, c.role)
		require.NoError(t, err)
		require.Equal(t, c.want, requests)
	}

	// Neither falls back on the warehouse's key.
	requests, err := readTwice("misspelt", "")
	require.ErrorIs(t, err, problem.BadRequest)
	require.ErrorContains(t, err, "misspelt")
	require.Empty(t, requests)
	requests, err = readTwice("", backupRole+"-denied")
	require.ErrorContains(t, err, "AssumeRole")
	require.NotContains(t, requests, "warehouse-key reads")
}
