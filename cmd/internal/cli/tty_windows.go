package cli

func stayAwake() {}
