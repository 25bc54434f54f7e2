package modelapi

// converse reads a request to Bedrock's Converse, streamed or not.
func (p *parser) converse(o object) {
	p.pathModel(o.get("modelId"))
	p.service(o.get("serviceTier").object().get("type"))
	config := o.get("inferenceConfig").object()
	p.outputCap(config.get("maxTokens"))
	config.rest("temperature topP stopSequences")
	if latency := o.get("performanceConfig").object().get("latency"); latency.text() != "standard" {
		latency.unboundedAs(latency.text()) // a surcharge that Usage cannot state
	}
	p.outputFormat(o.get("outputConfig").object().get("textFormat").object())
	p.nativeFields(o.get("additionalModelRequestFields").object())
	o.get("toolConfig").object().get("tools").objects(func(tool object) {
		p.tool(tool, 0)
		p.caching(tool)
		tool.rest("toolSpec")
	})
	o.get("system").objects(p.bedrockBlock)
	o.get("messages").objects(func(message object) { message.get("content").objects(p.bedrockBlock) })
	o.rest("requestMetadata additionalModelResponseFieldPaths")
}

// nativeFields reads what Bedrock merges into the model's own request, where it
// could replace the cap or add tools.
func (p *parser) nativeFields(o object) {
	thinking, alias := o.get("thinking"), o.get("reasoning_config")
	if thinking.given() {
		alias.unbounded()
		p.thinking(thinking.object())
	} else if alias.IsObject() {
		p.thinking(alias.object())
	}
	o.get("inferenceConfig").object().rest("topK")
	p.outputFormat(o.get("output_config").object().get("format").object())
	p.contextEdits(o.get("context_management").object())
	o.get("tools").objects(p.anthropicTool)
	o.rest("top_k anthropic_beta reasoning_effort reasoningConfig")
}

func (p *parser) bedrockBlock(o object) {
	p.caching(o)
	if source := o.get("image").object().get("source").object(); source.given() {
		p.image(source.get("bytes"))
		source.rest("")
	}
	if document := o.get("document").object(); document.given() {
		citations(document)
		source := document.get("source").object()
		if data, format := source.get("bytes"), document.get("format").text(); !oneOf(format, "txt md csv") {
			data.unboundedAs(format)
		}
		source.rest("text content")
	}
	if o.get("toolUse").given() {
		p.preamble()
	}
	citations(o.get("searchResult").object())
	o.get("toolResult").object().get("content").objects(p.bedrockBlock)
	o.rest("text json reasoningContent citationsContent")
}
