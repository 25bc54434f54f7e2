// Package guest carries the Sandbox contract into a container or a virtual
// machine. An agent in there, which is a copy of this binary, serves it on one
// multiplexed stream.
//
// The host opens a stream of the multiplexer for each request, and the agent
// can open none. The host distrusts what comes back: messages have a largest
// size, answers have deadlines, and limits are measured and enforced from
// outside whatever the agent says.
package guest
