package cli

func readInBackground() {}
