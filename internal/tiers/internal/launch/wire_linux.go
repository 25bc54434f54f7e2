package launch

// Both ends of the socket are the same binary, so these structs travel as they
// lie in memory.

const (
	maxFiles = 16      // descriptors sent with one script, or one reply
	maxSteps = 4096    // steps in one script
	maxData  = 8 << 20 // bytes that its steps point to; above any ARG_MAX
)

// header precedes a script's steps and data, and carries its descriptors.
type header struct {
	steps, data uint32
}

// step is one system call.
type step struct {
	trap uint64
	args [6]uint64
	// indirect has bit i set if args[i] is the index of a register. Registers
	// hold the script's descriptors, then the result of each step.
	indirect uint32
	flags    uint32
}

const (
	stepMayFail   = 1 << iota // go on after an error
	stepNoteError             // and put that error in the reply, unless it is a missing path
	stepSendFile              // the result is a descriptor, to be sent with the reply
)

// Steps that are not plain system calls.
const (
	trapFork    = 1<<20 + iota // clone(args[0]); the child serves the socket args[1]
	trapSpawn                  // a child takes the steps that follow, and the reply waits until it has executed a program or ended
	trapKillAll                // kill and reap every descendant
)

// Kinds of message that a stub sends.
const (
	msgHello  = iota + 1 // value: the launcher's pid; memory: the address of script data
	msgReply             // a script ended; value: the result of its last step
	msgFailed            // comes before the reply, from a spawned child that executed nothing; it is as a reply would be
	msgExit              // a child ended; value: its pid; errno: ECHILD if it was the last
)

type message struct {
	kind uint32
	// step is the index of the step that failed, or -1.
	step int32
	// errno is that step's error. If none failed, it is the last one noted.
	errno  uint32
	status uint32 // of a child, as wait4 gives it
	value  uint64
	memory uint64 // of a child: its largest resident size, in KiB
	cpu    uint64 // of a child and those that it waited for, in microseconds
}
