package store

func checkOwner(string) error { return nil }
