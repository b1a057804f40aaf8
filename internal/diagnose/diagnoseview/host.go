package diagnoseview

import (
	"time"

	"github.com/fullbore-go/fullbore/internal/diagnose/evidence"
	"github.com/fullbore-go/fullbore/internal/output/figure"
	"github.com/fullbore-go/fullbore/internal/output/page"
)

func hostTable(h *evidence.Host) page.Table {
	table := page.Table{Columns: []page.Column{{}, {Number: true}}}
	add := func(name, value string) {
		table.Rows = append(table.Rows, []page.Text{page.Muted.Of(name), page.Plain.Of(value)})
	}
	ofMachine := func(d time.Duration) string { return figure.Percent(float64(d) / float64(max(h.MachineTime, 1))) }
	add("CPU: user, system", figure.Duration(h.UserTime)+", "+figure.Duration(h.SystemTime))
	add("Ready, with no CPU", figure.Duration(h.RunQueueWait))
	add("Context switches: voluntary, forced", figure.Count(h.VoluntarySwitches)+", "+figure.Count(h.InvoluntarySwitches))
	add("Resident memory", figure.Bytes(float64(h.RSS)))
	add("Machine: idle, softirq, stolen", ofMachine(h.IdleTime)+", "+ofMachine(h.SoftIRQTime)+", "+ofMachine(h.StealTime))
	add("Accept-queue overflows", figure.Count(h.ListenOverflows))
	if q := h.Quota; q != nil && q.Period > 0 {
		add("Quota, in cores", figure.Number(q.Cores()))
		add("Periods throttled", figure.Count(q.Throttled)+" of "+figure.Count(q.Periods))
	}
	return table
}
