package capability

import (
	"fmt"
	"slices"
	"strings"

	"sbx/internal/input"
	"sbx/internal/match"
	"sbx/internal/predicate"
)

// Warnings returns a line for each part of c that will not do what it says: a
// grant that gives nothing, a rule that cannot be evaluated, and the unused keys
// of a policy document. None of them lets a job do more.
func (c *Capability) Warnings() []string {
	warnings := slices.Concat(c.remarks, c.ruleWarnings())
	for _, rule := range c.Egress {
		if !match.HostPattern(rule.Domain) || strings.HasSuffix(rule.Domain, ".") {
			warnings = append(warnings, fmt.Sprintf("network_egress_rules: %s matches no host and grants nothing; %s", input.Quote(rule.Domain), patternHint))
		} else if name := match.Provider(rule.Domain); name != "" && len(c.ModelProviders) == 0 {
			warnings = append(warnings, fmt.Sprintf("network_egress_rules: calls to %s get no key and are not metered; for both, add `model_providers: [%s]`", rule.Domain, name))
		}
	}
	for _, name := range c.Permissions {
		if !slices.Contains(permissions, name) {
			warnings = append(warnings, fmt.Sprintf("permissions: %s is unknown and grants nothing; the nearest is %s", input.Quote(name), input.Nearest(name, permissions)))
		}
	}
	return warnings
}

func (c *Capability) ruleWarnings() (warnings []string) {
	for i, rule := range c.Rules {
		if _, err := predicate.New(rule.Condition.Operator, rule.Condition.Value); err != nil {
			key := fmt.Sprintf("rules.%d.condition.value", i)
			err = fmt.Errorf("%s: %w, so the rule %s denies whatever has the field %s", key, err, input.Quote(rule.Name), rule.Condition.Field)
			warnings = append(warnings, fmt.Sprintf("%v; %s", c.Locate(key, err), input.HintOf(err)))
		}
	}
	return warnings
}
