// Package container is the tier in which an OCI runtime of the operator's choice
// holds each job.
package container
