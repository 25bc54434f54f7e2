package queue

import "sbx/internal/access"

// Permissions are the subjects that a credential may use.
type Permissions struct{ Publish, Subscribe []string }

// PermissionsOf returns the least that a role needs of the broker. A user needs nothing.
func PermissionsOf(role access.Role) Permissions {
	switch role {
	case access.Usage:
		return Permissions{Publish: []string{"usage.*"}, Subscribe: []string{"usage.*", stockInbox + ">"}}
	case access.Worker:
		p := Permissions{
			Publish: []string{
				"$JS.API.CONSUMER.INFO." + streamWork + ".*", "$JS.API.CONSUMER.MSG.NEXT." + streamWork + ".*",
				"$JS.ACK." + streamWork + ".>", "$JS.ACK.*.*." + streamWork + ".>",
				"sbx.job.*.*", "sbx.log.>", "sbx.blob.*.out.>", "usage.*", stockInbox + ">", subjectPace,
				"sbx.audit.*", "sbx.link.>", toolSubject("*"),
				subjectWorkerHere, subjectWake, workerSubject("*", "ping"), AsWorker.inbox() + ".>",
			},
			Subscribe: []string{subjectPosted, subjectRetired, subjectWake, subjectRollCall, "usage.*", workerSubject("*", "*"), AsWorker.inbox() + ".>"},
		}
		for _, stream := range []string{streamState, streamBlobs, control.stream} {
			p.Publish = append(p.Publish, "$JS.API.STREAM.INFO."+stream, "$JS.API.STREAM.MSG.GET."+stream)
		}
		return p
	}
	return Permissions{}
}
