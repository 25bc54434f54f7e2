package jobs

// Tool is what a sandbox learns of one that it may call.
type Tool struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
}

// Toolbox names the functions that a client program serves to its own jobs and sandboxes.
type Toolbox struct {
	// ID is 32 hexadecimal digits, which the program draws at random. Whoever knows it gets the calls.
	ID    string `json:"id"`
	Tools []Tool `json:"tools"`
}
