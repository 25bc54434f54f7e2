package modelapi

// generate reads a request to Gemini's generateContent, streamed or not.
func (p *parser) generate(o object) {
	p.pathModel(o.get("model"))
	p.service(o.get("serviceTier"))
	config := o.get("generationConfig").object()
	p.outputCap(config.get("maxOutputTokens"))
	p.Choices = max(1, config.get("candidateCount").count(maxChoices))
	config.get("responseModalities").each(p.modality)
	for _, name := range []string{"responseSchema", "responseJsonSchema"} {
		if config.get(name).given() {
			p.preamble()
		}
	}
	config.rest(`temperature topP topK seed stopSequences presencePenalty frequencyPenalty logprobs responseLogprobs
		responseMimeType thinkingConfig mediaResolution speechConfig imageConfig enableEnhancedCivicAnswers`)
	o.get("tools").objects(func(tool object) {
		if tool.get("computerUse").given() {
			p.tool(tool, toolsetTokens)
		} else {
			p.tool(tool, 0)
		}
		tool.rest("functionDeclarations")
	})
	o.get("systemInstruction").objects(p.geminiContent)
	o.get("contents").objects(p.geminiContent)
	o.rest("toolConfig safetySettings labels store")
}

// embedContent reads a request for one of Gemini's embeddings.
func (p *parser) embedContent(o object) {
	p.pathModel(o.get("model"))
	o.get("content").objects(p.geminiContent)
	o.rest("taskType title outputDimensionality")
}

func (p *parser) geminiContent(o object) {
	o.get("parts").objects(p.geminiPart)
	o.rest("role")
}

func (p *parser) geminiPart(o object) {
	if blob := o.get("inlineData").object(); blob.given() {
		if mediaType := blob.get("mimeType").text(); isImage(mediaType) {
			p.image(blob.get("data"))
		} else if mediaType != "text/plain" {
			blob.unboundedAs(mediaType)
		}
	}
	o.get("mediaResolution").object().rest("level")
	o.get("functionResponse").object().get("parts").objects(p.geminiPart)
	o.rest("text thought thoughtSignature functionCall executableCode codeExecutionResult partMetadata")
}
