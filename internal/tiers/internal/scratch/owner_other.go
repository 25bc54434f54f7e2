//go:build !linux

package scratch

func asOwner(_ Owner, write func() error) error { return write() }
