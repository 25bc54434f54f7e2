package modelapi

import "strings"

// leastBudget is the lowest budget_tokens that Claude takes.
const leastBudget = 1024

// messages reads a request to Anthropic's Messages.
func (p *parser) messages(o object) {
	p.model(o.get("model"))
	p.service(o.get("service_tier"))
	p.service(o.get("speed"))
	p.Stream = o.get("stream").flag()
	if limit := o.get("max_tokens"); limit.Raw == "0" { // which only warms the cache
		p.Choices = 0
	} else {
		p.outputCap(limit)
	}
	if thread := o.get("thread"); thread.given() {
		p.Thread = true
		thread.unbounded()
	}
	p.thinking(o.get("thinking").object())
	p.caching(o)
	refuseBackground(o)
	if geo := o.get("inference_geo"); geo.text() != "global" { // a surcharge that Usage cannot state
		geo.unboundedAs(geo.text())
	}
	p.outputFormat(o.get("output_format").object())
	p.outputFormat(o.get("output_config").object().get("format").object())
	o.get("mcp_servers").each(value.unbounded)
	p.contextEdits(o.get("context_management").object())
	o.get("tools").objects(p.anthropicTool) // before the blocks that refer to them
	o.get("system").content(p.anthropicBlock)
	o.get("messages").objects(func(message object) {
		p.caching(message)
		message.get("content").content(p.anthropicBlock)
	})
	o.rest("metadata stop_sequences temperature top_p top_k tool_choice diagnostics server_timeout_minutes")
}

func (p *parser) thinking(o object) {
	if budget := o.get("budget_tokens"); budget.given() {
		p.budget, p.budgetPath, p.LeastCap = budget.count(maxCap), budget.path, leastBudget+1
	}
}

// contextEdits lets through the edits that only remove. Compaction runs the model.
func (p *parser) contextEdits(o object) {
	o.get("edits").objects(func(edit object) {
		if kind := edit.get("type").text(); !oneOf(undated(kind), "clear_tool_uses clear_thinking") {
			edit.unboundedAs(kind)
		}
	})
	o.rest("")
}

// undated returns a type such as bash_20250124 without its version.
func undated(kind string) string {
	return strings.TrimSuffix(strings.TrimRight(kind, "0123456789"), "_")
}

func (p *parser) anthropicTool(o object) {
	p.caching(o)
	switch kind := o.get("type").text(); undated(kind) {
	case "", "custom":
		p.tool(o, 0)
	case "bash", "text_editor", "computer", "memory":
		p.tool(o, builtInTokens)
	case "computer_toolset", "browser_toolset":
		p.tool(o, toolsetTokens)
	default:
		o.unboundedAs(kind)
	}
}

func (p *parser) anthropicBlock(o object) {
	p.caching(o)
	switch kind := o.get("type").text(); kind {
	case "text", "thinking", "redacted_thinking", "browser_state":
	case "tool_use":
		p.preamble()
	case "tool_reference": // the provider writes out the definition in its place
		p.Worst.Input += p.largestTool
	case "tool_result", "search_result":
		citations(o)
		o.get("content").content(p.anthropicBlock)
	case "image":
		source := o.get("source").object()
		if source.get("type").text() == "base64" && isImage(source.get("media_type").text()) {
			p.image(source.get("data"))
			source.rest("")
		} else {
			o.unboundedAs("not an inline image")
		}
	case "document":
		citations(o)
		source := o.get("source").object()
		if !oneOf(source.get("type").text(), "text content") {
			o.unboundedAs("a document that is not plain text")
		}
		source.get("content").content(p.anthropicBlock)
	default:
		o.unboundedAs(kind)
	}
}

// citations are unbounded since the provider marks up every sentence for them.
func citations(document object) {
	if enabled := document.get("citations").object().get("enabled"); enabled.flag() {
		enabled.unbounded()
	}
}
