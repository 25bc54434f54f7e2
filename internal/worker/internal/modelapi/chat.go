package modelapi

import (
	"strings"

	"github.com/tidwall/gjson"
)

// Fields that cost no more than their bytes: OpenAI's, and those that vLLM,
// llama.cpp, Ollama and OpenRouter add.
const (
	accountFields = `user metadata store safety_identifier prompt_cache_key prompt_cache_retention moderation
		usage session_id transforms cache_salt cache_prompt keep_alive `
	samplingFields = `temperature top_p top_k top_a min_p typical_p seed random_seed stop stop_token_ids logit_bias logprobs
		top_logprobs prompt_logprobs echo frequency_penalty presence_penalty repetition_penalty repeat_penalty
		repeat_last_n length_penalty min_tokens ignore_eos skip_special_tokens add_special_tokens
		include_stop_str_in_output return_token_ids grammar json_schema structured_outputs guided_json guided_regex
		guided_choice guided_grammar `
	chatFields = `tool_choice function_call parallel_tool_calls verbosity reasoning_effort include_reasoning
		reasoning_format thinking think enable_thinking add_generation_prompt continue_final_message `
)

// chat reads a request to Chat Completions.
func (p *parser) chat(o object) {
	p.sampling(o, "max_completion_tokens", "max_tokens")
	p.Worst.CacheWrite = p.api == OpenAI // its newer models write to the cache unasked
	p.caching(o)
	p.reasoning(o.get("reasoning").object())
	o.get("modalities").each(p.modality)
	if o.get("audio").given() {
		p.Worst.AudioOutput = true
	}
	p.outputFormat(o.get("response_format").object())
	o.get("functions").objects(func(f object) { p.tool(f, 0) })
	o.get("tools").objects(p.chatTool)
	o.get("messages").objects(p.chatMessage)
	// These are variables to vLLM, so they could replace the template itself.
	o.get("chat_template_kwargs").object().rest("enable_thinking thinking reasoning_effort clear_thinking preserve_thinking")
	extra := o.get("extra_body").object()
	extra.get("google").object().rest("thinking_config thought_tag_marker")
	extra.rest("")
	o.rest(accountFields + samplingFields + chatFields)
}

// sampling reads what Chat and legacy Completions share.
func (p *parser) sampling(o object, ownCap, otherCap string) {
	p.model(o.get("model"))
	p.service(o.get("service_tier"))
	p.Stream = o.get("stream").flag()
	p.wantsUsage = o.get("stream_options").object().get("include_usage").flag()
	predict := o.get("n_predict")
	p.outputCap(o.get(ownCap), o.get(otherCap), predict)
	if predict.Exists() && !predict.given() { // to llama.cpp even a null outranks the others
		p.capPaths = append(p.capPaths, predict.path)
	}
	for _, name := range []string{"n", "n_cmpl", "best_of"} {
		p.Choices = max(p.Choices, o.get(name).count(maxChoices))
	}
	refuseBackground(o)
}

func refuseBackground(o object) {
	if v := o.get("background"); v.flag() {
		v.fail("cannot be metered, as the reply holds no usage: leave it out")
	}
}

func (p *parser) reasoning(o object) {
	if mode := o.get("mode"); mode.text() != "standard" {
		mode.unboundedAs(mode.text())
	}
	o.rest("effort summary generate_summary context max_tokens exclude enabled")
}

func (p *parser) outputFormat(o object) {
	if o.given() && !oneOf(o.get("type").text(), "text json_object") {
		p.preamble()
	}
}

func (p *parser) chatTool(o object) {
	if kind := o.get("type").text(); kind != "" && !oneOf(kind, "function custom") {
		o.unboundedAs(kind)
	}
	p.tool(o, 0)
	p.caching(o)
	p.caching(o.get("function").object())
	o.rest("custom strict")
}

func (p *parser) chatMessage(o object) {
	p.caching(o)
	o.get("audio").unbounded() // the id of an earlier reply's audio
	o.get("images").each(value.unbounded)
	o.get("tools").objects(p.chatTool)
	o.get("tool_calls").objects(func(call object) {
		p.preamble()
		p.caching(call)
	})
	content, images := o.get("content"), p.Images
	content.content(p.chatPart)
	if o.get("role").text() != "user" && p.Images > images {
		// Some servers take images only from the user, and turn the rest into text.
		p.Worst.Input += int64(len(content.Raw))
	}
}

func (p *parser) chatPart(o object) {
	p.caching(o)
	switch kind := o.get("type").text(); kind {
	case "text", "refusal", "thinking":
	case "image_url":
		url := o.get("image_url")
		if url.IsObject() {
			image := url.object()
			url = image.get("url")
			image.rest("detail")
		}
		p.imageURL(url)
	default:
		o.unboundedAs(kind)
	}
	// vLLM may go by a part's keys, whatever its type says.
	o.rest("text refusal thinking signature annotations citations id index")
}

func (p *parser) imageURL(url value) {
	rest, inline := strings.CutPrefix(url.text(), "data:")
	if mediaType, _, found := strings.Cut(rest, ";base64,"); inline && found && isImage(mediaType) {
		p.image(url)
	} else {
		url.unboundedAs("not an inline image")
	}
}

// completions reads a request to legacy Completions.
func (p *parser) completions(o object) {
	p.sampling(o, "max_tokens", "max_completion_tokens")
	prompt := o.get("prompt")
	prompts := countPrompts(prompt)
	if p.Choices *= prompts; p.Choices > maxChoices {
		prompt.fail("asks for more than %d completions", maxChoices)
	}
	// Each prompt is charged once, however many choices it has, but with the suffix.
	if suffix := o.get("suffix"); suffix.text() != "" {
		p.Worst.Input += (prompts - 1) * (int64(len(suffix.Raw)) + growth(suffix.Raw) + templateTokens)
	}
	o.rest(accountFields + samplingFields)
}

// countPrompts reads a text, a list of tokens, or a list of either.
func countPrompts(v value) int64 {
	var items int64
	onlyTokens := true
	v.each(func(item value) {
		items++
		onlyTokens = onlyTokens && item.Type == gjson.Number
		if item.Type == gjson.JSON && strings.Trim(item.Raw[1:], "0123456789, \t\r\n") != "]" {
			item.unboundedAs("neither text nor tokens")
		}
	})
	if onlyTokens {
		return 1
	}
	return items
}

// embeddings reads a request to OpenAI's Embeddings.
func (p *parser) embeddings(o object) {
	p.model(o.get("model"))
	countPrompts(o.get("input"))
	refuseBackground(o)
	o.rest(accountFields + "dimensions encoding_format input_type truncate truncate_prompt_tokens add_special_tokens")
}
