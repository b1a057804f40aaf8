package upstream

import (
	"slices"
	"time"

	"github.com/fullbore-go/fullbore/internal/engine/loop"
)

// A server is ejected only if others serve what it fails, and backups serve nothing while a primary is up. So once
// every primary is suspected, they take turns with the backups. One success of a primary ends that.

// hangTime is how long a primary must leave a request unanswered before it may be hanging.
const hangTime = 500 * time.Millisecond

// A backupTrial is what one loop has seen while a suspected primary took turns with the backups.
type backupTrial struct {
	lastTurn       loop.Time // of the primary
	failuresBefore int       // those of its streak, at that turn
	backupIsNext   bool
	outcomes       outcomeCounts // on the backups
}

// divertToBackup returns the backup that takes a request in place of a suspected primary, or nil at the primary's turn.
func (b *Balancer) divertToBackup(p *Pool, key uint64) *Pool {
	trial, now := &p.streak.trial, p.loop.Now()
	// Until its last turn has failed the primary may be hanging, and gets few requests to hang on.
	isDue := p.streak.failures > trial.failuresBefore || now.Sub(trial.lastTurn) >= hangTime
	if isDue && !trial.backupIsNext {
		trial.lastTurn = now
		trial.failuresBefore = p.streak.failures
		trial.backupIsNext = true
		return nil
	}
	trial.backupIsNext = false
	return b.pick(key, nil, tier{Backup, true})
}

// onlyBackupsAreTrusted reports whether a backup is up, and each primary is down or suspected.
func (b *Balancer) onlyBackupsAreTrusted() bool {
	anyBackup := false
	for i, p := range b.pools {
		if b.inTier(i, tier{Primary, true}) && !p.suspected() {
			return false
		}
		anyBackup = anyBackup || b.inTier(i, tier{Backup, true})
	}
	return anyBackup
}

// backupsDoBetter is othersDoBetter for a primary that has taken turns with the backups.
func (p *Pool) backupsDoBetter(failuresInRow int) bool {
	b, outcomes := p.balancer, p.streak.trial.outcomes
	return outcomes.served >= max(b.EjectAfter-1, 1) && isUnlikely(failuresInRow, outcomes.failureRate()) && b.onlyBackupsAreTrusted()
}

// Abandon notes that the client has stopped waiting for a response. That counts against a primary which has
// backups, since most clients give up on a server that hangs long before the response timeout does.
func (c *Claim) Abandon(waited time.Duration) {
	p := c.counted
	if p != nil && !c.observed && waited >= hangTime && p.role == Primary && slices.Contains(p.balancer.roles, Backup) {
		c.Observe(Failure)
	}
}
