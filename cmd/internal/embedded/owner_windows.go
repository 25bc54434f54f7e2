package embedded

func checkOwner(string) error { return nil }
