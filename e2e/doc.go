// Package e2e holds the tests that drive the real sbx binary as a user would.
// Under root, most run a second time as an ordinary user.
package e2e
