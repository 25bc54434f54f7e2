package jobs

// FieldError is a fault in one key of a job or of a batch's settings.
type FieldError struct {
	Key  string // as a batch file spells it, such as "env" or "budget.max_tokens"
	Msg  string
	Hint string
}

// Error names the key and the fault.
func (e *FieldError) Error() string { return e.Key + ": " + e.Msg }

// ErrorHint returns what the user can do about the fault.
func (e *FieldError) ErrorHint() string { return e.Hint }
