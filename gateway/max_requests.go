package gateway

import "github.com/fullbore-go/fullbore/internal/gateway/config"

// MaxRequestsAuto, as an [Upstream]'s MaxRequests, stands for "max_requests: auto". The gateway then finds the
// concurrency at which the servers start to queue, and answers 503 beyond it.
const MaxRequestsAuto = config.MaxRequestsAuto
