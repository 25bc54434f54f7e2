package modelapi

// leastResponsesCap is the lowest max_output_tokens that OpenAI takes.
const leastResponsesCap = 16

// responses reads a request to OpenAI's Responses.
func (p *parser) responses(o object) {
	p.model(o.get("model"))
	p.service(o.get("service_tier"))
	p.Stream = o.get("stream").flag()
	p.outputCap(o.get("max_output_tokens"))
	p.LeastCap = leastResponsesCap
	p.Previous = o.get("previous_response_id").text()
	refuseBackground(o)
	p.Worst.CacheWrite = true // the newer models write to the cache unasked
	p.caching(o)
	p.reasoning(o.get("reasoning").object())
	p.outputFormat(o.get("text").object().get("format").object())
	o.get("context_management").each(value.unbounded)
	o.get("tools").objects(p.responsesTool)
	o.get("instructions").content(p.responsesItem)
	o.get("input").content(p.responsesItem)
	o.rest(accountFields + samplingFields +
		"include tool_choice parallel_tool_calls max_tool_calls truncation stream_options image client_metadata")
}

func (p *parser) responsesTool(o object) {
	p.caching(o)
	switch kind := o.get("type").text(); {
	case kind == "function", kind == "custom":
		p.tool(o, 0)
	case kind == "namespace":
		o.get("tools").objects(p.responsesTool)
	case oneOf(kind, "computer computer_use_preview local_shell apply_patch"),
		kind == "shell" && isLocal(o),
		kind == "tool_search" && o.get("execution").text() == "client":
		p.tool(o, builtInTokens)
	default:
		o.unboundedAs(kind)
	}
}

// isLocal reports whether a shell runs at the client, and not in a container.
func isLocal(shell object) bool {
	environment := shell.get("environment")
	return !environment.given() || environment.object().get("type").text() == "local"
}

func (p *parser) responsesItem(o object) {
	p.caching(o)
	switch kind := o.get("type").text(); kind {
	case "", "message":
		content := o.get("content")
		if !content.given() || !o.get("role").given() {
			o.unboundedAs("item_reference")
		}
		content.content(p.responsesPart)
	case "function_call_output", "custom_tool_call_output", "computer_call_output":
		o.get("output").content(p.responsesPart)
	case "reasoning":
		o.get("content").content(p.responsesPart)
		p.Recalls = p.Recalls || o.get("encrypted_content").text() == "" && o.get("id").given()
	case "additional_tools", "tool_search_output":
		o.get("tools").objects(p.responsesTool)
	case "shell_call":
		if !isLocal(o) {
			o.get("environment").unbounded()
		}
	case "function_call", "custom_tool_call", "computer_call", "local_shell_call", "local_shell_call_output",
		"shell_call_output", "apply_patch_call", "apply_patch_call_output", "tool_search_call":
	default:
		o.unboundedAs(kind)
	}
}

func (p *parser) responsesPart(o object) {
	p.caching(o)
	switch kind := o.get("type").text(); kind {
	case "input_text", "output_text", "text", "refusal", "reasoning_text":
	case "input_image", "computer_screenshot":
		p.imageURL(o.get("image_url"))
	default:
		o.unboundedAs(kind)
	}
	o.rest("text refusal annotations logprobs detail parsed id index")
}
