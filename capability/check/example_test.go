package check_test

import (
	"fmt"
	"log"

	"sbx/capability"
	"sbx/capability/check"
)

func Example() {
	caps, err := capability.Parse("policy.yaml", []byte(`
network_egress_rules: [{domain: "*.example.com", ports: [443]}]
rules:
- {name: no-installs, action: deny, condition: {field: code, operator: contains, value: pip install}}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(check.URL(caps, "https://api.example.com").Allowed)
	fmt.Println(check.URL(caps, "http://api.example.com").Reason)
	fmt.Println(check.Write(caps, "/etc/hosts").Allowed)
	answer, err := check.Command(caps, "pip install requests", nil)
	fmt.Println(answer.Allowed, answer.Rule, err)
	// Output:
	// true
	// the rule for *.example.com does not list port 80
	// false
	// false no-installs <nil>
}
