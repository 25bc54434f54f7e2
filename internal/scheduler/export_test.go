package scheduler

// Routes maps the pattern of each route to whether it is private.
func Routes() map[string]bool {
	private := map[string]bool{}
	for _, route := range new(Scheduler).routes() {
		private[route.pattern] = route.private
	}
	return private
}
