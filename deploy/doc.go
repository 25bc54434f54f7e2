// Package deploy holds the files that install sbx as a service, and the tests
// that check them. It has no code.
package deploy
